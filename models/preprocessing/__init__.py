"""Prepares a scan for the detectors: resamples it, masks bad parts, and allows for each train's loudness."""
