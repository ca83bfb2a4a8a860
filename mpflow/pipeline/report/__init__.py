"""The page that shows the evidence for a result."""
