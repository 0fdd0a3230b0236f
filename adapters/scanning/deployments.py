"""The commands that a project's deployment files start: Procfiles, compose, systemd, supervisord and scripts."""

import configparser
import contextlib
import json
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from watchbill.adapters.loading.sources import Source
from watchbill.adapters.scanning.shell import MAX_NESTING, Command, commands, now
from watchbill.core.config import env_file
from watchbill.core.errors import ConfigError
from watchbill.core.masking import Masker

_FOR_DEVELOPMENT = re.compile(r"(?<![a-z])(dev|development|local|test|ci|override|debug|staging)(?![a-z])", re.I)
_MAY_START_A_WORKER = re.compile(rb"(?i)celery|\brq\b|rqworker")

Reader = Callable[[str, Command, list[Source]], Iterator[Command]]


def deployed(files: list[Source], notes: list[str]) -> list[Command]:
    """Those of production first, and of them those from files that say how many copies run."""
    found: list[tuple[tuple[bool, bool, int], Command]] = []
    for source in files:
        where = source.path.relative_to(source.project).as_posix()
        if not (reader := _reader(source)):
            continue
        rank = bool(_FOR_DEVELOPMENT.search(where)), "prod" not in where, list(_READERS.values()).index(reader)
        try:
            for command in reader(_text(source), Command(where), files):
                followed = [command] if reader is _script else _with_scripts(command, files)
                found += [(rank, each) for each in followed]
        except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
            if re.search(rb"(?is)(celery|rq)\W.{0,200}worker|rqworker", source.text):
                notes.append(f"Cannot read {where}. If it starts a worker, pass that command to `init --from`.")
    return [command for _, command in sorted(found, key=lambda each: each[0])]


def _reader(source: Source) -> Reader | None:
    name = source.path.name
    reader = next((reader for pattern, reader in _READERS.items() if re.fullmatch(pattern, name, re.I)), None)
    is_script = not source.path.suffix and re.match(rb"#!.*\b(ba|da|z|a)?sh\b", source.text)
    return reader or (_script if is_script else None)


def _text(source: Source) -> str:
    return source.text.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def _named(path: str, files: list[Source]) -> Source | None:
    """The project's file that a deployed path stands for: the one with the longest common ending."""
    parts = PurePosixPath(path).parts
    alike = [file for file in files if parts and file.path.name == parts[-1]]
    for size in range(len(parts), 0, -1):
        if found := [file for file in alike if file.path.parts[-size:] == parts[-size:]]:
            return found[0]
    return None


def _with_scripts(command: Command, files: list[Source], depth: int = 0) -> Iterator[Command]:
    """A script's commands inherit the copies and the environment of the service that runs it."""
    yield command
    for index, word in enumerate(command.words[:4] if depth < MAX_NESTING else ()):
        if ("/" in word or "." in word) and (script := _named(word, files)) and _reader(script) is _script:
            arguments = {str(number): each for number, each in enumerate(command.words[index + 1 :], 1)}
            inner = list(commands(_text(script), command, arguments))
            # A script that chooses by its arguments holds the commands of other services too.
            if not (arguments and re.search(rb"\bcase\b|\bif\b.*\$\{?1", script.text)):
                yield from (found for each in inner for found in _with_scripts(each, files, depth + 1))


def _from_files(paths: list[str], files: list[Source]) -> dict[str, str]:
    """Env files' settings. Addresses and secrets are left out, so that none is copied into the config."""
    found: dict[str, str] = {}
    for source in filter(None, (_named(path, files) for path in paths)):
        with contextlib.suppress(ConfigError):
            found |= env_file.read(source.path)
    private = [name for name in found if env_file.names_a_server(name, found[name]) or Masker().is_secret(name)]
    return {name: value for name, value in found.items() if name not in private}


def _count(written: object) -> int | None:
    text = now(re.sub(r"\$\{(\w+)-", r"${\1:-", str(written))) or ""
    return int(text) if text.isdecimal() else None


def _script(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    return commands(text, outer) if _MAY_START_A_WORKER.search(text.encode()) else iter(())


def _procfile(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    for name, line in re.findall(r"^[ \t]*([\w-]+)[ \t]*:(.*)", text.replace("\\\n", ""), re.MULTILINE):
        yield from commands(line, replace(outer, name=name, deployment=outer.where))


def _dockerfile(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    lines = re.findall(r"^\s*(CMD|ENTRYPOINT|ENV)\s+(.*)", text.replace("\\\n", ""), re.MULTILINE)
    words = [word for kind, line in lines if kind == "ENV" for word in shlex.split(line)]
    env = dict(word.split("=", 1) for word in words if "=" in word)
    last = {kind: _line(json.loads(line) if line.startswith("[") else line) for kind, line in lines}
    return commands(f"{last.get('ENTRYPOINT', '')} {last.get('CMD', '')}", replace(outer, env=env))


def _line(command: object) -> str:
    if isinstance(command, list):
        return " ".join(word if re.fullmatch(r"\S+", word) else shlex.quote(word) for word in map(str, command))
    return command if isinstance(command, str) else ""


def _yaml(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    """Compose's services, and containers as Kubernetes and hosting platforms write them."""
    if not re.search("command|entrypoint|args", text, re.IGNORECASE):
        return
    import yaml

    class Loader(yaml.SafeLoader):
        """Compose has tags of its own, such as !reset."""

    Loader.add_constructor(None, lambda loader, node: None)
    try:
        documents = list(yaml.load_all(text, Loader))
    except yaml.YAMLError as error:
        raise ValueError from error
    for name, service in _services(documents, "", set()):
        started = (service.get(key) for key in ("entrypoint", "command", "args", "startCommand"))
        # Compose splits a command into words, in which a line break is a space.
        line = " ".join(_line(each) if isinstance(each, list) else _unfolded(_line(each)) for each in started)
        listed = service.get("env_file") or []
        paths = [
            each["path"] if isinstance(each, dict) else each
            for each in ([listed] if isinstance(listed, str) else listed)
        ]
        copies = _count((service.get("deploy") or {}).get("replicas", service.get("scale", 1)))
        copies = None if copies == 1 and _scaled_elsewhere(name, outer.where, files) else copies
        build = service.get("build")
        context = build.get("context") if isinstance(build, dict) else build
        folder = str(service.get("working_dir") or (PurePosixPath(outer.where).parent / context if context else ""))
        env = _environment(service.get("environment") or service.get("env"))
        deployment = outer.where if "image" not in service or "name" not in service else "containers"
        command = Command(outer.where, str(service.get("name", name)), (), env, folder, copies, deployment)
        yield from commands(line.replace("$$", "$"), command, _from_files(paths, files)) if copies != 0 else ()


def _scaled_elsewhere(service: str, where: str, files: list[Source]) -> bool:
    """Whether a compose file that may be laid over this one gives the service a count."""
    counted = re.compile(rf"^( +){re.escape(service)}:.*\n(?:\1 .*\n|\n)*?\1 .*\b(?:replicas|scale):", re.MULTILINE)
    others = (file for file in files if "compose" in file.path.name and file.path != file.project / where)
    return any(counted.search(_text(file)) for file in others)


def _unfolded(line: str) -> str:
    return re.sub(r"""("(?:\\.|[^"\\])*"|'[^']*')|\\?\n""", lambda found: found[1] or " ", line, flags=re.DOTALL)


def _services(node: Any, name: str, seen: set[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(node, dict | list) or id(node) in seen or name.startswith("x-") or name == "healthcheck":
        return
    seen.add(id(node))  # aliases can make a small file very large
    if isinstance(node, dict) and name != "exec" and node.keys() & {"command", "entrypoint", "args", "startCommand"}:
        yield name, node
        return
    for key, inner in node.items() if isinstance(node, dict) else ((name, each) for each in node):
        yield from _services(inner, str(key), seen)


def _environment(written: Any) -> dict[str, str]:
    if isinstance(written, dict):
        return {str(name): str(value) for name, value in written.items() if value is not None}
    listed = written if isinstance(written, list) else []
    pairs = (
        f"{each.get('name')}={each['value']}" if isinstance(each, dict) and "value" in each else each for each in listed
    )
    return dict(pair.split("=", 1) for pair in pairs if isinstance(pair, str) and "=" in pair)


def _systemd(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    lines = re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*)", text.replace("\\\n", " "), re.MULTILINE)

    def values(key: str) -> list[str]:
        return [value.strip().lstrip("-@+!:") for name, value in lines if name == key]

    env = _environment([word for line in values("Environment") for word in shlex.split(line)])
    unit = PurePosixPath(outer.where)
    copies = None if "@" in unit.name else 1
    command = Command(
        outer.where, unit.stem, (), env, "".join(values("WorkingDirectory")[-1:]), copies, str(unit.parent)
    )
    for line in values("ExecStart"):
        line = re.sub(r"(?<![\w%])%[iI]\b", "${INSTANCE}", line).replace("%%", "%").replace("$$", "$")
        yield from commands(line, command, _from_files(values("EnvironmentFile"), files))


def _supervisord(text: str, outer: Command, files: list[Source]) -> Iterator[Command]:
    if "[program:" not in text:
        return
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=(";", "#"))
    parser.read_string(re.sub(r"%\(ENV_(\w+)\)s", r"${\1}", text).replace("%%", "%"))
    for section in parser.sections():
        if section.startswith("program:"):
            program, name = parser[section], section.removeprefix("program:")
            written = f"{parser.get('supervisord', 'environment', fallback='')},{program.get('environment', '')}"
            pairs = re.findall(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,\s]*))""", written)
            env = {key: "".join(value) for key, *value in pairs}
            folder, copies = program.get("directory", ""), _count(program.get("numprocs", "1"))
            command = Command(outer.where, name, (), env, folder, copies, str(PurePosixPath(outer.where).parent))
            line = program.get("command", "").replace("%(program_name)s", name).replace("\\\n", " ").replace("\n", " ")
            yield from commands(re.sub(r"%\((\w+)\)\d*[sd]", r"${\1}", line), command) if copies != 0 else ()


_READERS: dict[str, Reader] = {
    r".*\.(conf|ini)(\.\w+)?": _supervisord,
    r".*\.service(\.\w+)?": _systemd,
    r".*\.ya?ml": _yaml,
    r"Procfile.*": _procfile,
    r".*\.(ba)?sh": _script,
    r"Dockerfile.*|.*\.Dockerfile": _dockerfile,
}
