"""Prepares a scan for the detectors: resampling, masking, and taking out the train's own level."""
