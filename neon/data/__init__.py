"""Rows and their fields, file formats, and the public data sets."""
