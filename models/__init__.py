"""Scans to evidence: baselines, images, networks, bundles and the scoring step."""
