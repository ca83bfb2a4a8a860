"""Every visit of a BIDS dataset."""
