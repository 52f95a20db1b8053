"""Turns an interrogator's bytes into scans: wire protocols, file readers, band filters and the tracker."""
