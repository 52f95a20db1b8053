"""What people tell Slabwatch about a site: its configuration, ledger, verdicts and planned work."""
