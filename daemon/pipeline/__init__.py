"""What happens to each scan and passage, live or replayed: scoring, case updates and storage."""
