"""Convert tables, JSON Lines and RDF triples to a common record type. `formats` selects the reader."""
