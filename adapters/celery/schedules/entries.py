"""From one of beat's entries to ours."""

import json
import zlib
from dataclasses import replace
from functools import partial
from typing import Any

from celery import Task
from celery.utils.saferepr import saferepr

from watchbill.adapters.celery.routes import queue_name
from watchbill.adapters.celery.schedules.sending import Messages
from watchbill.adapters.celery.schedules.timing import Timing
from watchbill.core.job import call_of, clean_name
from watchbill.core.schedules.entry import Entry


class Entries:
    def __init__(self, app: Any, messages: Messages | None) -> None:
        self.app, self._messages = app, messages

    def of(self, beat: Any, **more: Any) -> Entry:
        """Raises for an entry that beat could not send either."""
        if not (isinstance(beat.task, str) and beat.task.strip()):
            raise ValueError("it names no task")
        if not (isinstance(beat.args or (), list | tuple) and isinstance(beat.kwargs or {}, dict)):
            raise ValueError("its arguments must be a list, and its keyword arguments a mapping")
        timing, task, key = Timing(beat.schedule, self.app), self.app.tasks.get(beat.task), key_of(beat.name, beat.task)
        entry = Entry(
            *(key, key, clean_name(beat.task), timing.words, timing.next_after),
            interval=timing.interval,
            call=self._call(beat),
            call_may_differ=task is not None and type(task).apply_async is not Task.apply_async,
            queue=queue_name(beat.options),
            prepare=partial(self._messages.commands_for, beat) if self._messages else None,
            wait=timing.wait,
            marks_ids="task_id" not in beat.options,
        )
        return replace(entry, **more)

    def _call(self, beat: Any) -> int | None:
        args, kwargs, amqp, conf = list(beat.args or ()), dict(beat.kwargs or {}), self.app.amqp, self.app.conf
        try:
            json.dumps([args, kwargs])
        except (TypeError, ValueError):
            return None  # computed as it is sent, or spelled differently by each process
        if conf.task_protocol == 1:
            return None
        depth = {"maxlevels": conf.task_repr_maxlevels} if "task_repr_maxlevels" in conf else {}
        return call_of(
            beat.options.get("argsrepr") or saferepr(args, amqp.argsrepr_maxsize, **depth),
            beat.options.get("kwargsrepr") or saferepr(kwargs, amqp.kwargsrepr_maxsize, **depth),
        )


def key_of(name: object, task: object = None) -> str:
    """`add_periodic_task` names an entry after its call, whose arguments must stay out of alerts and logs."""
    text = str(name)
    start, bracket, _ = text.partition("(")
    if (bracket and start == str(task or start) and " " not in start and "." in start) or len(text) > 256:
        return f"{clean_name(start[:200])}#{zlib.crc32(text.encode(errors='replace')):08x}"
    return clean_name(text)


def fault(error: Exception) -> str:
    """Without a message that could quote the entry's arguments."""
    told = type(error) is ValueError or type(error).__name__ in ("ParseException", "ZoneInfoNotFoundError")
    return f"It cannot be read: {str(error)[:200] if told else type(error).__name__}."
