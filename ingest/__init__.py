"""Bytes to scans: wire protocols, file readers, the envelope kernel and the tracker."""
