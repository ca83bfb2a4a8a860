"""One scan to one sharp image."""
