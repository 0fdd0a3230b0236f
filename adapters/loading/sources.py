"""A project's own Python files, read without running them."""

import ast
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from watchbill.core.errors import ConfigError

MAX_FILES = 200_000
MAX_DEPTH = 10
MAX_BYTES = 1 << 20

_NOT_THE_APPLICATION = {
    *("node_modules", "site-packages", "dist-packages", "__pycache__", "build", "dist", "venv", "vendor"),
    *("tests", "test", "migrations", "docs", "examples", "static", "media"),
}


@dataclass(frozen=True)
class Source:
    project: Path
    path: Path

    @cached_property
    def text(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.is_file() and self.path.stat().st_size <= MAX_BYTES else b""
        except OSError:
            return b""

    @cached_property
    def tree(self) -> ast.Module:
        """Empty for a file that does not parse: it may be a template, or of no concern to us."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """The ways to import it, likeliest first: a folder of the project, and the module's name from there."""
        folders = [folder for folder in self.path.parents if folder.is_relative_to(self.project)]
        roots = [folder for folder in folders if not (folder / "__init__.py").exists() or folder == self.project]
        marked = [root for root in roots if root.name == "src" or (root / "manage.py").exists()]
        # A package is imported from the folder above it; a loose file from the project's own, if it can be.
        in_package = roots[:1] if roots[0] != self.path.parent else []
        found = []
        for root in dict.fromkeys([*marked, *in_package, self.project, *roots]):
            parts = [part for part in self.path.relative_to(root).with_suffix("").parts if part != "__init__"]
            if parts and all(part.isidentifier() for part in parts):
                found.append((root.relative_to(self.project).as_posix(), ".".join(parts)))
        return found

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full dotted name behind each imported name."""
        module = self.names[0][1].split(".") if self.names else []
        package = module if self.path.name == "__init__.py" else module[:-1]
        found: dict[str, str] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                found |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                for alias in node.names:
                    found[alias.asname or alias.name] = ".".join(filter(None, [*base, node.module, alias.name]))
        return found

    def full_name(self, node: ast.AST) -> str:
        """The dotted name that an expression spells, with imports followed. Empty if it is not a name."""
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def last_name(self, node: ast.AST) -> str:
        return self.full_name(node).rpartition(".")[2]


def project_files(project: Path) -> list[Source]:
    """Shallowest first, less virtual environments, tests and hidden folders."""
    found: list[Source] = []
    for above, folders, files in os.walk(project):
        here = Path(above)
        deeper = len(here.relative_to(project).parts) < MAX_DEPTH
        folders[:] = [name for name in folders if deeper and _may_hold_the_application(here / name)]
        found += [Source(project, here / name) for name in files if not name.startswith(("test_", "conftest"))]
        if len(found) > MAX_FILES:
            raise ConfigError(f"There are over {MAX_FILES} files under {project}. Run init in the project's folder.")
    return sorted(found, key=lambda source: (len(source.path.parts), source.path))


def _may_hold_the_application(folder: Path) -> bool:
    is_environment = any(os.access(folder / mark, os.F_OK) for mark in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_APPLICATION or is_environment)


def calls(node: ast.AST) -> Iterator[ast.Call]:
    return (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def assignments(node: ast.AST, *, nested: bool) -> Iterator[tuple[str, ast.expr]]:
    """Names and what is assigned to them. `nested` adds functions, classes and attributes."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign) and child.value:
            for target in child.targets if isinstance(child, ast.Assign) else [child.target]:
                if isinstance(target, ast.Name):
                    yield target.id, child.value
                elif nested and isinstance(target, ast.Attribute):
                    yield target.attr, child.value
        elif not isinstance(child, ast.expr) and (nested or not hasattr(child, "decorator_list")):
            yield from assignments(child, nested=nested)
