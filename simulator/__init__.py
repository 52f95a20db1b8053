"""A made-up line, and the demo that runs on it."""
