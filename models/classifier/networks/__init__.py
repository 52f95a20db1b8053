"""The DAS paper's six networks, fitted to images of 5 × 6. None has dropout: augmentation does its job."""
