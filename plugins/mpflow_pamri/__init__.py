"""To be filled."""

MPFLOW_API = 1
