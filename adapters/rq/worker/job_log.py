"""RQ's own log under a supervisor: a line at each job's start and end, and never a job's arguments."""

import logging
import sys
from typing import Any

from rq.logutils import setup_loghandlers

_LEFT_OUT = (
    "Successfully completed",  # RQ 2.0 puts the arguments in it, and "Job OK" follows
    "failed to persist",  # the write is repeated, and its error quotes the job's hash
    "leaning registries for queue",
    "cleaning group registries",
)


def set_up(options: dict[str, Any]) -> None:
    """`options` are those of `rq worker`. An application that has set up logging keeps its handlers."""
    level = "DEBUG" if options.get("verbose") else "WARNING" if options.get("quiet") else options.get("logging_level")
    formats = {key: options[key] for key in ("log_format", "date_format") if key in options}
    for name in ("rq.worker", "rq.job"):
        logger = logging.getLogger(name)
        logger.addFilter(_is_wanted)
        if level or (name == "rq.worker" and logger.level == logging.NOTSET):
            logger.setLevel((level or "INFO").upper())
        if formats:
            setup_loghandlers(logger.level or None, name=name, **formats)
        elif not logger.hasHandlers():
            logger.handlers = list(logging.getLogger("watchbill").handlers)
            logger.propagate = False
            logger.addFilter(_set_traceback_apart)


def _is_wanted(record: logging.LogRecord) -> bool:
    return not (isinstance(record.msg, str) and any(words in record.msg for words in _LEFT_OUT))


def _set_traceback_apart(record: logging.LogRecord) -> bool:
    """RQ puts it in the message, which our log keeps to one line."""
    if str(record.msg).endswith("\n%s") and isinstance(record.args, tuple) and sys.exception():
        record.msg, record.args, record.exc_info = record.msg[:-3], record.args[:-1], sys.exc_info()
    return True
