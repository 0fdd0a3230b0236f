"""Where every job is that has left the framework's lists: claimed, held or failed. It lives on the job's broker."""

from watchbill.core.ledger.failed import FailedJob, FailedJobs, Failure, Filter
from watchbill.core.ledger.holds import Holds, Terms
from watchbill.core.ledger.lease import Claim, Lease, Offer
from watchbill.core.ledger.ledger import Ledger, Summary

__all__ = [
    "Claim",
    "FailedJob",
    "FailedJobs",
    "Failure",
    "Filter",
    "Holds",
    "Lease",
    "Ledger",
    "Offer",
    "Summary",
    "Terms",
]
