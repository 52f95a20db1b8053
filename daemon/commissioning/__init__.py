"""Setting up a new site: recording its rows, and making its track map from a tap test."""
