"""Several stacks of one contrast, as one operator."""
