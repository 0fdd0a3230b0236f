"""Watchbill's own log: one line an event on standard error, as text or JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from watchbill.core.figures import one_line


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = one_line(record.message)
        return super().formatMessage(record)


class _Json(logging.Formatter):
    """Leaves out a record's extras: the frameworks put job arguments there."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def formatter(json: bool) -> logging.Formatter:
    return _Json() if json else _Text("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")


def setup(json: bool = False) -> None:
    """Call it again after an application has set up its own logging, which may have disabled ours."""
    handler = logging.StreamHandler(sys.__stderr__)  # Celery replaces sys.stderr with a logger
    handler.setFormatter(formatter(json))
    ours = logging.getLogger("watchbill")
    ours.handlers, ours.propagate = [handler], False
    ours.setLevel(logging.INFO)
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == "watchbill":
            logging.getLogger(name).disabled = False
    if json:
        logging.root.handlers = logging.root.handlers or [handler]
        for other in logging.root.handlers:
            if type(other) is logging.StreamHandler:
                other.setFormatter(_Json())
