"""The model of vibration from which both simulated rows and simulated scans are made."""
