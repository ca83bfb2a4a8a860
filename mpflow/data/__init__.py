"""BIDS datasets, training crops and the demo's phantom."""
