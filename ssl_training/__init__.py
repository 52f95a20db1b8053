"""Trains a site's model from its stored scans and its ledger, by semi-supervised learning (SSL)."""
