"""Reading a worker's command line with its framework's own parser, and accounting for every option."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from watchbill.adapters.loading.django_project import VARIABLE
from watchbill.adapters.scanning.shell import Command, now
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.errors import ConfigError

_NOT_THE_APPLICATIONS = {"PATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "C_FORCE_ROOT", "HOME", "USER"}


@dataclass
class Options:
    """One command's options. They are taken one by one, and what is left over is reported."""

    command: Command
    given: dict[str, Any]  # by long spelling
    rest: list[str]  # arguments, and options that the parser does not know
    lost: list[str] = field(default_factory=list)

    def raw(self, flag: str) -> Any:
        """With its ${VARIABLES}."""
        return self.given.pop(flag, None)

    def text(self, flag: str) -> str | None:
        return self.resolved(flag, self.raw(flag))

    def texts(self, flag: str) -> list[str]:
        return [text for each in self.raw(flag) or () if (text := self.resolved(flag, each))]

    def resolved(self, what: str, written: str | None) -> str | None:
        if written is None:
            return None
        if (text := now(written)) is None or "$(" in text or "`" in text:
            self.lost.append(f"{what} (the value of {written} is not known here)")
            return None
        return text

    def number(self, flag: str) -> int | None:
        text = self.text(flag)
        if text and not text.isdecimal():
            self.lost.append(f"{flag} {text} (not a whole number)")
        return int(text) if text and text.isdecimal() else None

    def processes(self, flag: str, default: int) -> int | str:
        """For all the command's copies. A variable stays one, so that each host can set its own."""
        written, copies = str(self.given.get(flag)), self.command.copies or 1
        if copies == 1 and written.startswith("${") and (now(written) or "").isdecimal():
            return str(self.raw(flag))
        return self.capped((self.number(flag) or default) * copies)

    def capped(self, count: int) -> int:
        if count > MAX_PROCESSES:
            self.lost.append(f"a concurrency of {count} (a supervisor has at most {MAX_PROCESSES})")
        return min(count, MAX_PROCESSES)

    def drop(self, *flags: str) -> None:
        for flag in flags:
            self.given.pop(flag, None)

    def working_folder(self, project: Path, inner: str = "") -> str:
        folder = local_folder(project, str(PurePosixPath(self.command.folder, inner)))
        if folder != ".":
            self.lost.append(f"the working folder {folder} (if jobs open files by relative paths, run init there)")
        return folder

    def location(self, project: Path, *paths: str) -> dict[str, Any]:
        """The connection's keys for where the command finds the project's code and settings."""
        env = self.command.env
        listed = [".", *paths, *env.get("PYTHONPATH", "").split(":")]
        folders = (local_folder(project, str(PurePosixPath(self.command.folder, path))) for path in listed if path)
        module = env.get(VARIABLE)
        return {
            "pythonpath": [folder for folder in dict.fromkeys(folders) if folder != "."],
            "django_settings": f"${{{VARIABLE}:-{module}}}" if module and "${" not in module else module,
        }

    def notes(self) -> list[str]:
        """Never with an unknown option's value, which may be a secret."""
        command = self.command
        where = f"{command.where} ({command.name})" if command.name else command.where
        unknown = [word.partition("=")[0] for word in self.rest if word.startswith(("-", "${"))]
        lost = [*self.lost, *self.given, *unknown]
        notes = [f"Not carried over from {where}: {'; '.join(lost)}."] if lost else []
        if command.copies is None:
            notes.append(f"{where} may run several copies. One is counted: raise max_processes if there are more.")
        elif command.copies > 1:
            notes.append(f"The {command.copies} copies in {where} are now one supervisor: start `watchbill run` once.")
        carried = {*_NOT_THE_APPLICATIONS, VARIABLE, "PYTHONPATH"}
        if names := [name for name, value in command.env.items() if name not in carried and os.getenv(name) != value]:
            notes.append(f"{where} sets {', '.join(names)}. Give `watchbill run` the same.")
        return notes


def parse(command: Command, words: Sequence[str], params: Iterable[Any], *, stop: bool = False) -> Options:
    """Values stay text: converting them would run the options' callbacks. `stop` ends at the first argument."""
    import click

    options = {opt: param for param in params if isinstance(param, click.Option) for opt in param.opts[:1]}
    reader = click.Command("worker", params=[*options.values()], add_help_option=False)
    context = click.Context(reader, ignore_unknown_options=True, allow_interspersed_args=not stop)
    try:
        values, rest, order = reader.make_parser(context).parse_args(list(words))
    except click.ClickException as error:
        raise ConfigError(f"Cannot read the worker command in {command.where}: {error.format_message()}") from None
    given = {next((opt for opt in each.opts if opt[1] == "-"), each.opts[0]): values[each.name or ""] for each in order}
    return Options(command, given, rest)


def after(command: Command, *programs: str) -> Iterable[tuple[str, list[str]]]:
    """Each word that names one of the programs, with the words after it. What comes before it only wraps it."""
    for index, word in enumerate(command.words):
        if PurePosixPath(word).name in programs:
            yield word, list(command.words[index + 1 :])


def local_folder(project: Path, deployed: str) -> str:
    """The project's folder that a path on a server stands for: /srv/shop/backend is backend."""
    parts = [part for part in PurePosixPath(os.path.normpath(deployed)).parts if part not in ("/", "..")]
    for start in range(len(parts)):
        folder = project.joinpath(*parts[start:])
        # /app is often the project itself, which may also have a package of that name.
        if os.access(folder, os.X_OK) and folder.is_dir() and not (folder / "__init__.py").exists():
            return "/".join(parts[start:])
    return "."
