"""Moving jobs between a broker outside Redis and the ledger: in by credit, and out with confirms."""
