"""Observations and decisions, and the write path that computes facts from them."""
