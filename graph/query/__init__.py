"""Bitemporal read queries, by valid time and transaction time."""
