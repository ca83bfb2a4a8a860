"""Slice profiles, and reading them from a scan."""
