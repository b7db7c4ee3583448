"""Readers for email: EML, mbox and Outlook MSG files."""
