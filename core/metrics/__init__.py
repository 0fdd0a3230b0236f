"""The metrics repository: what workers and the sampler record, and how it is read."""

from watchbill.core.metrics.cells import MAX_JOB_CLASSES, OTHER_JOBS
from watchbill.core.metrics.point import Point
from watchbill.core.metrics.recorder import Recorder
from watchbill.core.metrics.repository import Metrics, SlowCalls

__all__ = ["MAX_JOB_CLASSES", "OTHER_JOBS", "Metrics", "Point", "Recorder", "SlowCalls"]
