"""Ingestion: parse files into text or typed rows, and extract proposals from text."""
