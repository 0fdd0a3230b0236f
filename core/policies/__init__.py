"""Job policies: idempotency keys, retries and their budget, downstream limits and overlap locks."""
