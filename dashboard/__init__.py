"""The web pages, and the routes for Prometheus and autoscalers."""

from watchbill.dashboard.http.access import Access

__all__ = ["Access"]
