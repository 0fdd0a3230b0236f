"""What a ledger script answers. lua/prelude.lua builds it, and each script names its fields."""

import json
from itertools import accumulate, pairwise
from typing import Any


def pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


class Reply(dict[str, Any]):
    def __init__(self, parts: list[bytes]) -> None:
        super().__init__(json.loads(parts[0].decode(errors="replace")))
        self._parts = parts

    def blob(self, place: int) -> bytes:
        return self._parts[place]

    def job(self, fields: dict[str, Any]) -> tuple[bytes, dict[bytes, bytes]]:
        """The list element, and what the framework keeps beside it, of a job in this reply."""
        lengths, _, joined = self._parts[fields["data"]].partition(b";")
        ends = accumulate(map(int, lengths.split()), initial=0)
        return self._parts[fields["item"]], pairs([joined[start:end] for start, end in pairwise(ends)])
