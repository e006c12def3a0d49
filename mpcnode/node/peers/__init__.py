"""Connections to other nodes, and the pairing of a job's two sides."""
