"""The plain values in a pickle. Its opcodes are listed, never executed: nothing is imported or called."""

import pickletools
from itertools import islice
from typing import Any

from watchbill.core.masking.summary import OBJECT

_MOST_STEPS = 5000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LISTS = ("EMPTY_LIST", "EMPTY_TUPLE", "EMPTY_SET", "LIST", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET")
_TEXTS_AND_NUMBERS = ("UNICODE", "INT", "LONG", "FLOAT")


def plain_values(data: bytes) -> Any:
    """As JSON has them, with OBJECT for anything else. Raises ValueError if it is too long, or no pickle."""
    stack: list[Any] = []
    marks, memo = list[int](), dict[int, Any]()
    try:
        for op, value, _ in islice(pickletools.genops(data), _MOST_STEPS):
            if op.name == "MARK":
                marks.append(len(stack))
            elif op.name == "MEMOIZE" or op.name.endswith("PUT"):
                memo[len(memo) if value is None else value] = stack[-1]
            elif op.name.endswith("GET"):
                # A list or dict may hold itself, or be repeated until a few bytes stand for gigabytes.
                stack.append(OBJECT if isinstance(known := memo[value or 0], list | dict) else known)
            elif op.name == "STOP":
                return stack[-1]
            elif op.stack_after:
                marked = pickletools.markobject in op.stack_before
                start = marks.pop() - op.stack_before.index(pickletools.markobject) if marked else None
                start = len(stack) - len(op.stack_before) if start is None else start
                stack[start:] = [_result(op.name, value, stack[start:])]
    except (LookupError, TypeError) as error:
        raise ValueError("it is no pickle") from error
    raise ValueError("it is too long")


def _result(op: str, value: Any, taken: list[Any]) -> Any:
    if op in _LISTS:
        return taken
    if op == "EMPTY_DICT":
        return {}
    if op.startswith(("APPEND", "ADDITEMS")) and isinstance(taken[0], list):
        taken[0] += taken[1:]
        return taken[0]
    if op.startswith("SETITEM") and isinstance(taken[0], dict):
        taken[0].update((str(name), item) for name, item in zip(taken[1::2], taken[2::2], strict=True))
        return taken[0]
    return value if any(kind in op for kind in _TEXTS_AND_NUMBERS) else _CONSTANTS.get(op, OBJECT)
