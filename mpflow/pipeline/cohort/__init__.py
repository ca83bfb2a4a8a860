"""Reconstructing every coarse scan of a BIDS dataset."""

from mpflow.pipeline.cohort.job import cohort

__all__ = ["cohort"]
