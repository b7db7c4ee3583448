"""The rule-based extraction pipeline, built on spaCy. It needs no database."""
