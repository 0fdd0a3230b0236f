"""What a ledger script answers. lua/prelude.lua builds it, and each script names its fields."""

import json
from typing import Any

_DECODE = json.JSONDecoder().raw_decode


def pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


class Reply(dict[str, Any]):
    __slots__ = ("_blobs",)

    def __init__(self, raw: bytes) -> None:
        at = raw.index(b"\n") + 1
        self.update(_DECODE(raw[:at].decode(errors="replace"))[0])
        self._blobs = [raw[at : (at := at + size)] for size in self.pop("sizes", ())]

    def blob(self, place: int) -> bytes:
        return self._blobs[place]

    def job(self, fields: dict[str, Any]) -> tuple[bytes, dict[bytes, bytes]]:
        """The list element, and what the framework keeps beside it, of a job in this reply."""
        first, blobs = fields["item"], self._blobs
        return blobs[first], pairs(blobs[first + 1 : fields["last"] + 1]) if "last" in fields else {}
