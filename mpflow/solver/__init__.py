"""Solving an inverse problem with a sampler: in planes, slabs and tiles."""
