"""Linkage by the cosine of whole records: for a numeric --threshold, open-vectors and charset."""
