"""Finding and correcting blank slices, and interleaved passes that differ in gain or position."""

from mpflow_operators.image.flaws.repairs import Repaired, repair

__all__ = ["Repaired", "repair"]
