"""The events that other programs receive, and their delivery to Redis."""
