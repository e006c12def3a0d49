"""Linkage by each pair's probability of being a match, from how each field agrees."""
