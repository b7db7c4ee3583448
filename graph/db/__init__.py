"""Postgres: connections, migrations, bulk inserts and the transaction clock."""
