"""How long jobs wait, measured at the broker."""

from watchbill.core.waits.sampler import Sampler, read_status
from watchbill.core.waits.waiting import WaitingJob, waiting_jobs

__all__ = ["Sampler", "WaitingJob", "read_status", "waiting_jobs"]
