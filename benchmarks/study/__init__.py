"""The paper's comparisons, rerun on any BIDS dataset with lesion labels."""
