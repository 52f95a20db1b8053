"""From a site's stored scans and its ledger to labelled, balanced images for training."""
