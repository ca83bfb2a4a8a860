"""Scoring results against their truth."""
