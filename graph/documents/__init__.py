"""Documents: versions, passages and chunking."""
