"""Training a site's model from its stored scans and its ledger."""
