"""Fine-tuning and export of the encoder. Needs torch, but neither spaCy nor a database."""
