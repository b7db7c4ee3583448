"""Use cases that change a knowledge base."""
