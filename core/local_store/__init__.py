"""State on this host, for watching a broker with no Redis at hand."""
