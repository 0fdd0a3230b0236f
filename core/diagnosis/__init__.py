"""Why a queue's jobs are waiting, and what to change."""

from watchbill.core.diagnosis.case import Case, Cause, Diagnosis
from watchbill.core.diagnosis.causes import diagnose
from watchbill.core.diagnosis.gather import diagnose_queue, gather

__all__ = ["Case", "Cause", "Diagnosis", "diagnose", "diagnose_queue", "gather"]
