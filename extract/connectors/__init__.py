"""Sources of documents and facts. `registry` lists those that run on a schedule."""
