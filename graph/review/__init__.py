"""Proposals and their review."""
