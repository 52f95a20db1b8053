"""Finds slab arching by comparing a geometry car's summer inspection with a winter reference run."""
