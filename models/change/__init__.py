"""The change detector, which compares each place with its own past and needs no labels."""
