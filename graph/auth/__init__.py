"""Authentication and authorization: users, knowledge bases, tokens and the audit log."""
