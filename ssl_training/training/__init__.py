"""Fitting a network: the training loop, the semi-supervised algorithms and augmentation."""
