"""Flags, journals, provenance and workers: how a method becomes a command that resumes."""
