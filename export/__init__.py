"""RDF export of a knowledge base."""
