-- Null in the rows of earlier releases, where `by_agent` distinguishes the agent from the local extractor.
ALTER TABLE proposals ADD COLUMN extractor text;
CREATE TRIGGER append_only_extractor BEFORE UPDATE OF extractor ON proposals EXECUTE FUNCTION refuse_change();

-- Whether an admin allows this knowledge base's text to be sent to the configured LLM endpoint.
ALTER TABLE bases ADD COLUMN llm_enabled boolean NOT NULL DEFAULT false;

-- Why the local extractor processed some of a document instead of the LLM.
ALTER TABLE job_items ADD COLUMN warning text;
