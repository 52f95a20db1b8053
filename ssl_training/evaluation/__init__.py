"""Measures how well a model does on places that it was not trained on."""
