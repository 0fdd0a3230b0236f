"""Figures and users' text, put into words that are safe to show anywhere."""

from redis import RedisError

from watchbill.core.figures import one_line
from watchbill.core.masking.redaction import redact
from watchbill.core.redis.outage import cause
from watchbill.core.status import QueueStatus


def number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return "unknown" if value is None else str(value)


def figures(queue: QueueStatus) -> str:
    return (
        f"depth {number(queue.depth)}, arrivals/min {number(queue.arrivals)}, "
        f"throughput/min {number(queue.throughput)}, processes {number(queue.processes)}"
    )


def error_line(error: object) -> str:
    """The last line of an error, short, and without secrets."""
    text = cause(error) if isinstance(error, RedisError) else str(error)
    return one_line(redact(text.strip().rpartition("\n")[2])[:300]) or type(error).__name__
