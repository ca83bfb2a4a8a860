"""Cartesian k-space."""
