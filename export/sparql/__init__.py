"""Read-only SPARQL over the export's triples."""
