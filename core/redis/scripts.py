"""Lua scripts, kept in .lua files beside the code that calls them."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from redis import Redis
from redis.exceptions import NoScriptError


@cache
def lua(package: str, name: str) -> str:
    """The text of `name`.lua in the package's lua folder."""
    return (files(package) / "lua" / f"{name}.lua").read_text("utf-8")


class Script:
    """Parts of Lua joined into one script. It takes arguments only, and builds its keys from them."""

    def __init__(self, *parts: str) -> None:
        self.text = "\n".join(parts)
        self.sha = hashlib.sha1(self.text.encode(), usedforsecurity=False).hexdigest()

    def __call__(self, redis: Redis, *args: bytes | str | float) -> Any:
        try:
            return redis.execute_command("EVALSHA", self.sha, 0, *args)
        except NoScriptError:
            return redis.execute_command("EVAL", self.text, 0, *args)
