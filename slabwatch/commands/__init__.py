"""The commands that need only the store, and what all commands share."""
