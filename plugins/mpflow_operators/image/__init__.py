"""Operators whose measurement is an image."""
