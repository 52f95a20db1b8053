"""Slab arching, from the geometry car's inspections."""
