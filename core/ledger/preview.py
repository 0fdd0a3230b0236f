"""The start of a payload that is too large to show."""

from typing import Any

MAX_TEXT = 1000
MAX_CHARACTERS = 8000
MAX_DEPTH = 12


def preview(payload: dict[str, Any]) -> dict[str, Any]:
    """Values keep their places and names, which is what secrets are masked by."""
    room = 0

    def cut(value: Any, depth: int) -> Any:
        nonlocal room
        room -= 20
        if isinstance(value, str):
            room -= min(len(value), MAX_TEXT)
            return value if len(value) <= MAX_TEXT else value[:MAX_TEXT] + "…"
        if not isinstance(value, dict | list | tuple):
            return value
        kept = {}
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if room <= 0 or depth > MAX_DEPTH:
                kept["…"] = "…"
                break
            label = cut(name, depth)
            kept[label] = cut(item, depth + 1)
        return kept if isinstance(value, dict) else list(kept.values())

    shown = {}
    for part, value in payload.items():
        room = MAX_CHARACTERS
        shown[part] = cut(value, 0)
    return {**shown, "truncated": True}
