"""What an RQ job is called: `module.function`, or `module.Class.method`."""

import contextlib
import inspect
import json
import pickletools
import re
import zlib
from collections.abc import Iterator
from typing import Any

from watchbill.core.job import UNKNOWN_JOB, clean_name

# How protocols 4 and 5 begin a job with a short name and no instance. Nearly all do, and listing opcodes is slow.
_FUNCTION = re.compile(rb"\x80[\x04\x05]\x95.{8}\(\x8c(.)([\w.]+)\x94N", re.DOTALL)
_BOOKKEEPING = ("PROTO", "FRAME", "MARK", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT")


def name_of(job: Any) -> str:
    """In a worker. It unpickles the job."""
    if (instance := job.instance) is None:
        return clean_name(job.func_name)
    owner = instance if inspect.isclass(instance) else type(instance)
    return clean_name(f"{owner.__module__}.{owner.__qualname__}.{job.func_name}")


def function_name(data: bytes) -> str:
    """The same name, from the start of a job's data. Pickle's opcodes are listed, never executed."""
    try:
        start = zlib.decompressobj().decompress(data, 800)
    except zlib.error:
        start = data[:800]  # RQ also reads data that is not compressed
    if (plain := _FUNCTION.match(start)) and len(plain[2]) == ord(plain[1]):
        return plain[2].decode()
    name = None
    with contextlib.suppress(ValueError, StopIteration):
        if start.startswith(b'["'):
            return clean_name(json.JSONDecoder().raw_decode(start.decode(errors="replace"), 1)[0])
        steps = ((op.name, value) for op, value, _ in pickletools.genops(start) if op.name not in _BOOKKEEPING)
        if name := _text(next(steps)):
            name = ".".join([*_class_of_instance(steps), name])
    return clean_name(name or UNKNOWN_JOB)


def _text(step: tuple[str, Any]) -> str | None:
    return str(step[1]) if "UNICODE" in step[0] else None


def _class_of_instance(steps: Iterator[tuple[str, Any]]) -> list[str]:
    """A class is pickled as its name, and an instance begins with that, unless a function rebuilds it."""
    step = next(steps)
    if step[0] == "GLOBAL":
        module, _, name = step[1].partition(" ")
    elif not ((module := _text(step)) and (name := _text(next(steps))) and next(steps)[0] == "STACK_GLOBAL"):
        return []
    if module in ("copyreg", "copy_reg"):
        return _class_of_instance(steps)
    if name.rpartition(".")[2].lstrip("_")[:1].isupper() or next(steps)[0] == "EMPTY_TUPLE":
        return [module, name]
    return []
