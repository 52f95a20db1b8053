"""What is read from the store for people: coverage, the history of a place, exports and reports."""
