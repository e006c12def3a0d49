"""A node's folder: its keys, its settings, and the cards of those whom it trusts."""
