"""One reader for each file format, and the checks that they share. `scans.read` chooses."""
