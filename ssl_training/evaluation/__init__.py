"""Measuring a model on places that it was not trained on."""
