-- What the reader could not read, or read by OCR. Null if there is nothing to report, and in earlier releases' rows.
ALTER TABLE contents ADD COLUMN warnings text[];
CREATE TRIGGER append_only_warnings BEFORE UPDATE OF warnings ON contents EXECUTE FUNCTION refuse_change();

ALTER TABLE document_changes ADD COLUMN warnings text[];
CREATE TRIGGER append_only_warnings BEFORE UPDATE OF warnings ON document_changes EXECUTE FUNCTION refuse_change();
