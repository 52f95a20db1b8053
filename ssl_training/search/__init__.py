"""The search for a better training recipe."""
