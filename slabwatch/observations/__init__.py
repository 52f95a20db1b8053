"""The data that one train produces: its passage, its scans and their scores."""
