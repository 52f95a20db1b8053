"""The values that one train leaves behind: its passage, its scans and their scores."""
