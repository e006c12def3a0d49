"""The table layer: tables of named owners, and what jobs do with them in secret."""
