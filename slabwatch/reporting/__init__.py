"""Reports that are made from the store: coverage, the history of a place, exports and HTML pages."""
