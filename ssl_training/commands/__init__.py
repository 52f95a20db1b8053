"""The commands `train`, `evaluate`, `search` and `models`, and what they print."""
