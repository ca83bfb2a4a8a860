"""Every scan of a BIDS dataset."""
