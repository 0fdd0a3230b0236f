"""Working out from source what a setting would be, in the config's own terms: text with ${VARIABLES}."""

import ast
import re
from collections import defaultdict
from urllib.parse import quote

from watchbill.adapters.loading.sources import Source, argument, assignments

MAX_STEPS = 8
MAX_CHOICES = 6

_ARGUMENTS = ("host", "port", "db", "password", "username", "unix_socket_path", "ssl")  # of Redis()


class Values:
    """Follows names to what is assigned to them: in the same file if it can, else anywhere in the project."""

    def __init__(self, sources: list[Source]) -> None:
        self._assigned: dict[str, list[tuple[Source, ast.expr]]] = defaultdict(list)
        self._overridden: dict[ast.expr, str] = {}  # the variable that replaces a value
        self._reading: set[ast.expr] = set()
        for source in sources:
            for name, value in assignments(source.tree, nested=True):
                self._assigned[name].append((source, value))
            self._overridden |= _settings_fields(source)

    def follow(self, source: Source, node: ast.expr | None) -> tuple[Source, ast.expr | None]:
        for _ in range(MAX_STEPS):
            match node:
                case ast.Name() | ast.Attribute():
                    name = source.last_name(node)
                case ast.Subscript(slice=ast.Constant(str(key))) if source.last_name(node.value) != "environ":
                    name = key  # Flask's app.config["REDIS_URL"]
                case _:
                    break
            others = [found for found in self._assigned.get(name, ()) if found[1] is not node]
            if not others:
                return source, None
            source, node = min(others, key=lambda found: found[0] != source)
        return source, node

    def text(self, source: Source, node: ast.expr | None, steps: int = MAX_STEPS) -> str | None:
        """None where only running the code would tell."""
        node = node if steps > 0 else None
        match node:
            case ast.Name() | ast.Attribute():
                return self.setting(source, source.last_name(node), steps - 1)
            case ast.Subscript(slice=ast.Constant(str(key))) if source.last_name(node.value) != "environ":
                return self.setting(source, key, steps - 1)
            case ast.Constant(str() | int() as value):
                return str(value)
            case ast.Subscript(slice=ast.Constant(str(name))):
                return f"${{{name}}}"
            case ast.FormattedValue(value=inner) | ast.Call(func=ast.Name("int" | "str"), args=[inner]):
                return self.text(source, inner, steps - 1)
            case ast.Call(args=[ast.Constant(str(name)), *_]) if _reads_environment(source.full_name(node.func)):
                return _variable(name, self.text(source, argument(node, 1, "default"), steps - 1))
            case ast.BoolOp(ast.Or(), [first, second]):
                text, default = (self.text(source, side, steps - 1) for side in (first, second))
                return _variable(text[2:-1], default) if text and text[2:-1].isidentifier() and "${" in text else text
            case ast.JoinedStr(values=parts) if len(parts) <= 2 * MAX_STEPS:
                texts = [self.text(source, part, steps // 2) for part in parts]
                return None if None in texts else "".join(map(str, texts))
        return None

    def setting(self, source: Source, name: str, steps: int = MAX_STEPS) -> str | None:
        """None also where it is assigned different values, as for development and production."""
        found = [each for each in self._assigned.get(name, ()) if each[1] not in self._reading]
        texts = set()
        for place, node in ([each for each in found if each[0] == source] or found)[:MAX_CHOICES]:
            self._reading.add(node)
            text = self.text(place, node, steps if len(found) == 1 else steps // 2)
            self._reading.remove(node)
            texts.add(_variable(self._overridden[node], text) if node in self._overridden else text)
        return texts.pop() if len(texts) == 1 else None

    def redis_url(self, source: Source, node: ast.expr | None) -> str | None:
        """The URL of the client that an expression makes."""
        source, call = self.follow(source, node)
        if not isinstance(call, ast.Call):
            return None
        if source.last_name(call.func) == "from_url":
            return self.text(source, argument(call, 0, "url"))
        if source.last_name(call.func) not in ("Redis", "StrictRedis") or argument(call, None, "connection_pool"):
            return None
        given = [argument(call, position if position < 4 else None, name) for position, name in enumerate(_ARGUMENTS)]
        host, port, db, password, user, path, tls = texts = [self.text(source, node) for node in given]
        # A default in place of an address that we cannot read would watch the wrong server in silence.
        if any(node and text is None for node, text in zip(given[:3], texts, strict=False)):
            return None
        if password and "${" not in password:
            password = quote(password, safe="")
        auth = f"{user or ''}:{password}@" if password else ""
        if path:
            return f"unix://{auth}{path}?db={db or 0}"
        return f"{'rediss' if tls == 'True' else 'redis'}://{auth}{host or 'localhost'}:{port or 6379}/{db or 0}"


def _settings_fields(source: Source) -> dict[ast.expr, str]:
    """In pydantic's BaseSettings a value is only a default, for the variable of the field's name."""
    found: dict[ast.expr, str] = {}
    for node in ast.walk(source.tree) if b"BaseSettings" in source.text else ():
        if isinstance(node, ast.ClassDef) and "BaseSettings" in map(source.last_name, node.bases):
            prefix = "".join(re.findall(r"env_prefix'?\s*[=:]\s*'(\w*)'", ast.unparse(node))[:1])
            found |= {value: (prefix + name).upper() for name, value in assignments(node, nested=False)}
    return found


def _reads_environment(function: str) -> bool:
    return function.endswith(("getenv", "environ.get", "decouple.config")) or function in ("env", "env.str")


def _variable(name: str, default: str | None) -> str:
    return f"${{{name}:-{default}}}" if default else f"${{{name}}}"
