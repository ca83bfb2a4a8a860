"""Speed, memory and quality on real brains."""
