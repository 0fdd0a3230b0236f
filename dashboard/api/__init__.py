"""The routes for machines: Prometheus, probes and autoscalers."""
