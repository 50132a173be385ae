"""Metrics, the judge and statistics."""
