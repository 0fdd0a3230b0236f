"""Recording the jobs of stock workers, from what their framework says of them."""

from watchbill.adapters.stock.recording import StockJobs, record_once

__all__ = ["StockJobs", "record_once"]
