"""The hyperparameter search, which looks for a better training recipe."""
