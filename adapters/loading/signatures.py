"""A job's parameters, read from its source. A name from a message must never make us import anything."""

import ast
import contextlib
import os
import time
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from inspect import Parameter, Signature
from pathlib import Path

from watchbill.adapters.loading.importing import source_folders
from watchbill.adapters.loading.sources import Source, argument, assignments, project_files
from watchbill.core.config import Config
from watchbill.core.errors import ConfigError
from watchbill.core.masking import Masker

FRESH_FOR = 300  # seconds; a dashboard outlives deploys

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def masker_for(config: Config) -> Masker:
    folders = tuple(source_folders(config))
    return Masker(config.dashboard.secret_names, lambda job: _find(folders, job, time.monotonic() // FRESH_FOR))


@lru_cache(maxsize=4096)
def _find(folders: tuple[Path, ...], job: str, period: float) -> Signature | None:
    with contextlib.suppress(OSError, ValueError, ImportError, ConfigError, RecursionError):
        return _by_path(folders, job, hops=3) or _named(folders, period).get(job)
    return None


def _by_path(folders: tuple[Path, ...], dotted: str, hops: int) -> Signature | None:
    parts = dotted.replace(":", ".").split(".")
    if not hops or not all(part.isidentifier() for part in parts):
        return None
    for size in range(len(parts) - 1, 0, -1):
        if source := next(_modules(folders, parts[:size]), None):
            node: ast.AST | None = source.tree
            for name in parts[size:]:
                node = node and _member(node, name)
            if node is None and (home := source.imports.get(parts[size])):
                return _by_path(folders, ".".join([home, *parts[size + 1 :]]), hops - 1)
            return _signature(node, method=len(parts) - size > 1)
    return None


def _modules(folders: tuple[Path, ...], parts: list[str]) -> Iterator[Source]:
    roots = list(folders)
    with contextlib.suppress(ValueError):  # for a top-level name, find_spec imports nothing
        if (spec := find_spec(parts[0])) and (places := spec.submodule_search_locations or [spec.origin or "."]):
            roots += [Path(place).parent for place in places]
    for root in roots:
        for file in (root.joinpath(*parts, "__init__.py"), root.joinpath(*parts).with_suffix(".py")):
            if os.access(file, os.R_OK):
                yield Source(root, file)


def _member(node: ast.AST, name: str) -> ast.AST | None:
    """The last definition of a name, also under `if` and `try`."""
    found: ast.AST | None = None
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function | ast.ClassDef):
            found = child if child.name == name else found
        elif not isinstance(child, ast.expr):
            found = _member(child, name) or found
    return found


@lru_cache(maxsize=2)
def _named(folders: tuple[Path, ...], period: float) -> dict[str, Signature | None]:
    """The jobs that are given a name, in a decorator or in a class. One that two jobs have is not known."""
    found: dict[str, Signature | None] = {}
    tops = [folder for folder in folders if folder != folder.parent]  # never the whole machine
    tops = [folder for folder in tops if not any(other in folder.parents for other in tops)]
    for source in (source for folder in tops for source in project_files(folder) if source.path.suffix == ".py"):
        for node in ast.walk(source.tree) if b"name" in source.text and b"task" in source.text.lower() else ():
            names = [argument(call, None, "name") for call in _decorator_calls(node)]
            names += [dict(assignments(node, nested=False)).get("name")] if isinstance(node, ast.ClassDef) else []
            for name in names:
                if isinstance(name, ast.Constant) and isinstance(name.value, str) and (signature := _signature(node)):
                    found[name.value] = signature if found.get(name.value, signature) == signature else None
    return found


def _decorator_calls(node: ast.AST) -> list[ast.Call]:
    return [call for call in getattr(node, "decorator_list", ()) if isinstance(call, ast.Call)]


def _signature(node: ast.AST | None, *, method: bool = False) -> Signature | None:
    if isinstance(node, ast.ClassDef):
        return _signature(_member(node, "run") or _member(node, "__call__"), method=True)
    if not isinstance(node, _Function):
        return None
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    required = len(positional) - len(given.defaults)
    found = [
        Parameter(each.arg, Parameter.POSITIONAL_OR_KEYWORD, default=Parameter.empty if index < required else None)
        for index, each in enumerate(positional)
    ]
    bound = any(getattr(argument(call, None, "bind"), "value", False) for call in _decorator_calls(node))
    static = any(getattr(decorator, "id", "") == "staticmethod" for decorator in node.decorator_list)
    if bound or (method and not static) or (found and found[0].name == "self"):
        found = found[1:]
    found += [Parameter(given.vararg.arg, Parameter.VAR_POSITIONAL)] if given.vararg else []
    found += [Parameter(each.arg, Parameter.KEYWORD_ONLY, default=None) for each in given.kwonlyargs]
    found += [Parameter(given.kwarg.arg, Parameter.VAR_KEYWORD)] if given.kwarg else []
    return Signature(found)
