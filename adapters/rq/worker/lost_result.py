"""What stands in for a result that a full Redis has no room for, so that the backlog still drains."""

import base64
import logging
import zlib

from rq.results import Result

from watchbill.core.job import JobInfo
from watchbill.core.redis.full_redis import Command

log = logging.getLogger("watchbill.worker")

_NO_ROOM = "Redis is full (maxmemory), and has no room for a result of this size."


def without_result(info: JobInfo, xadd: Command) -> Command:
    """RQ's entry in a job's results, with an error in place of its return value or traceback."""
    log.error("The result of %s %s is lost. %s", info.name, info.id, _NO_ROOM)
    start = xadd.index("*") + 1
    fields = dict(zip(xadd[start::2], xadd[start + 1 :: 2], strict=True))
    fields.pop("return_value", None)
    fields |= {"type": Result.Type.FAILED.value, "exc_string": base64.b64encode(zlib.compress(_NO_ROOM.encode()))}
    return [*xadd[:start], *(word for field in fields.items() for word in field)]
