"""Finding a project's Celery application."""

import ast
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from watchbill.adapters.celery.application import load_app, resolve
from watchbill.adapters.celery.init import beat_command, celery_command
from watchbill.adapters.celery.init.celery_command import Defaults
from watchbill.adapters.celery.transports.redis.address import NO_FAILOVER_LIST
from watchbill.adapters.loading.importing import LoadError
from watchbill.adapters.loading.sources import Source, argument, assignments, calls
from watchbill.adapters.loading.versions import OVERRIDE
from watchbill.adapters.scanning.found import Found, Supervisor, unsized
from watchbill.adapters.scanning.options import Options
from watchbill.adapters.scanning.probe import probe, pythonpath
from watchbill.adapters.scanning.shell import Command, now
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError

MAX_GUESSES = 12

_DEPLOYMENT_FILE = re.compile(r"Procfile.*|Dockerfile.*|Makefile|.*\.(ya?ml|sh|service|conf|ini)")
_WORKER_COMMAND = re.compile(rb"""celery["', ]+(?:worker["', ]+)?(?:-A|--app)["', =]+([\w.:]+)""")
_SENDERS = ("apply_async", "send_task", "signature", "set", "task", "shared_task")


def find(
    project: Path, files: list[Source], commands: list[Command], app: str | None, only_commands: bool
) -> list[Found]:
    """A connection for each application that a worker command names, or else for the likeliest in the source."""
    by_app: dict[tuple[str | None, str | None], list[Options]] = {}
    for options in (options for command in commands for options in celery_command.workers(command)):
        used = options.text("--app") or options.command.env.get("CELERY_APP")
        if not (app and used) or _package(used) == _package(app):
            by_app.setdefault((app or used, options.raw("--broker")), []).append(options)
    if only_commands and not (by_app or app):
        return []
    connections: dict[object, tuple[Found, Defaults]] = {}
    senders: dict[int, list[Options]] = {}
    for (used, url), workers in (by_app or {(app, None): []}).items():
        try:
            loaded = _load(project, files, used, url, workers, strict=bool(app or connections))
        except ConfigError as error:
            if not connections:
                raise
            next(iter(connections.values()))[0].notes.append(
                f"Left out a worker in {workers[0].command.where}. {error}"
            )
            continue
        if loaded:
            found, defaults = connections.setdefault(_key(*loaded[:2], workers, connections), loaded[1:])
            for options in workers:
                options.drop("--include")
                senders.setdefault(id(found), []).extend(filter(None, [beat_command.embedded(options)]))
                folder = options.working_folder(project, options.text("--workdir") or "")
                found.add(celery_command.supervisor(options, defaults, folder), options)
            if not found.supervisors:
                found.supervisors.append(Supervisor(_without_a_command(found.queues, defaults)))
    apart = [options for command in commands for options in beat_command.beats(command)]
    for found, defaults in connections.values():
        own = [each for each in apart if _package(each.given.get("--app")) in ("", _package(found.table["app"]))]
        own += senders.get(id(found), [])
        beat_command.carry_over(found, own, defaults.beat_scheduler, named_by_user=only_commands)
    return [found for found, _ in connections.values()]


def _package(app: str | None) -> str:
    return re.split("[.:]", app or "")[0]


def _key(app: object, found: Found, workers: list[Options], others: dict[object, tuple[Found, Defaults]]) -> object:
    """One application has several spellings, and another deployment may give it another broker."""
    if app not in others or others[app][0].place == found.place:
        return app
    if workers[0].command.deployment in others[app][0].deployments:
        return app, found.table["url"]
    workers[0].lost.append("its broker, which is not that of the other commands")
    return app


def _without_a_command(queues: list[str], app: Defaults) -> dict[str, Any]:
    in_order = app.order != "round_robin"
    if in_order:
        queues = sorted(queues) if app.order == "sorted" else list(dict.fromkeys([*app.queues, *queues]))
    if app.concurrency or app.pool != "prefork":
        return celery_command.supervisor(Options(Command(""), {}, []), replace(app, queues=tuple(queues)))
    return {**unsized(queues), "balance": False if in_order else None}


def _load(
    project: Path, files: list[Source], named: str | None, url: str | None, workers: list[Options], *, strict: bool
) -> tuple[object, Found, Defaults] | None:
    """The first guess that imports and has a usable broker; else the likeliest that failed to import, with a note."""
    sources = [file for file in files if file.path.suffix == ".py" and b"celery" in file.text.lower()]
    table: dict[str, Any] = {"url": url, "pythonpath": []}
    if workers:
        table |= workers[0].location(project, now(workers[0].given.get("--workdir", "")) or "")
        included = (now(options.given.get("--include", "")) or "" for options in workers)
        table["preload"] = list(dict.fromkeys(filter(None, ",".join(included).split(","))))
    guesses = chain(_rooted([named] if named else [], files), () if named and strict else _guesses(files, sources))
    failures: list[tuple[Found, ConfigError]] = []
    unconfigured = None  # it sets no broker, so it may be an object that a later guess sets up
    for root, app in islice(dict.fromkeys(guesses), MAX_GUESSES):
        roots = list(dict.fromkeys([*table["pythonpath"], *pythonpath(root)]))
        found = Found({"adapter": "celery", "app": app, **table, "pythonpath": roots}, ["celery"])
        try:
            env = workers[0].command.env if workers else None
            main, connection, defaults, has_broker = probe(_read, project, found.table, env)
        except ConfigError as error:
            failures.append((found, error))
            if app == named and not isinstance(error, LoadError):
                break
        else:
            found.endpoint = connection.transport.endpoint if connection.has_redis else None
            found.broker = connection.place if connection.broker else None
            found.queues = list(dict.fromkeys([*connection.transport.queues, *_sent_to(files)]))
            if defaults.failover_list and not found.broker:
                found.notes.append(f"`watchbill run` {NO_FAILOVER_LIST}")
            if has_broker or app == named:
                return main, found, defaults
            unconfigured = unconfigured or (main, found, defaults)
    if unconfigured or not failures:
        return unconfigured
    found, cause = next((failure for failure in failures if not isinstance(failure[1], LoadError)), failures[0])
    if (named and strict) or not isinstance(cause, LoadError):
        raise ConfigError(str(cause).rpartition("connections.main: ")[2])
    found.queues = list(dict.fromkeys([*found.queues, *_sent_to(files)]))
    found.notes.append(f"{cause}\nSo its queues are a guess. Put that right, then run `watchbill init --force`.")
    return named, found, Defaults(tuple(found.queues))


def _read(config: Config) -> tuple[tuple[str, ...], Connection, Defaults, bool]:
    os.environ[OVERRIDE] = "1"  # `watch` works on any release, and needs a config too
    logging.getLogger("watchbill").disabled = True
    app = load_app(config, "main")
    return (
        (str(app.main), *sorted(app.tasks)),
        resolve(config, "main"),
        Defaults.of(app),
        bool(app.conf.broker_read_url),
    )


def _guesses(files: list[Source], sources: list[Source]) -> Iterator[tuple[str, str]]:
    """A folder and an `app`, likeliest first."""
    scripts = (file for file in files if _DEPLOYMENT_FILE.fullmatch(file.path.name))
    yield from _rooted([name.decode() for file in scripts for name in _WORKER_COMMAND.findall(file.text)], files)
    makers = _makers(sources)
    made, built, factories = [], [], []
    for source in sorted(sources, key=lambda source: "celery" not in source.path.name):
        for name, value in assignments(source.tree, nested=False):
            called = source.last_name(value.func) if isinstance(value, ast.Call) else ""
            if called.endswith("Celery"):
                built.append((source, name))
            elif called in makers or ast.unparse(value).endswith(".extensions['celery']"):
                made.append((source, name))
        factories += [(source, f"{node.name}()") for node in _functions(source) if node.name in makers and _bare(node)]
    # One that a factory has set up comes before one that is only constructed, and may be set up elsewhere.
    made.sort(key=lambda guess: "celery" not in guess[1])
    for source, attribute in [*made, *built, *factories]:
        yield from ((root, f"{module}:{attribute}") for root, module in source.names if module != "celery")


def _rooted(apps: list[str], files: list[Source]) -> Iterator[tuple[str, str]]:
    """Each `app` with the folder that holds its module."""
    for app in apps:
        module = app.partition(":")[0]
        modules = (module, module.rpartition(".")[0])
        likely = (file for file in files if file.path.suffix == ".py" and module.split(".")[0] in str(file.path))
        yield next((root for file in likely for root, name in file.names if name in modules), "."), app


def _makers(sources: list[Source]) -> set[str]:
    """The functions that construct a Celery app or give it to Flask, and those that call them."""
    called = {
        function.name: {source.last_name(call.func) for call in calls(function)}
        | ({"Celery"} if ".extensions['celery']" in ast.unparse(function) else set())
        for source in sources
        for function in _functions(source)
    }
    direct = {name for name, names in called.items() if any(other.endswith("Celery") for other in names)}
    return direct | {name for name, names in called.items() if names & direct}


def _functions(source: Source) -> list[ast.FunctionDef]:
    return [node for node in source.tree.body if isinstance(node, ast.FunctionDef)]


def _bare(function: ast.FunctionDef) -> bool:
    """Whether it can be called with no arguments."""
    return len(function.args.args) == len(function.args.defaults) and all(function.args.kw_defaults)


def _sent_to(files: list[Source]) -> Iterator[str]:
    """Queues that are named only where a job is sent."""
    for source in files:
        if source.path.suffix == ".py" and b"queue" in source.text:
            for call in calls(source.tree):
                match argument(call, None, "queue"):
                    case ast.Constant(str(queue)) if queue and source.last_name(call.func) in _SENDERS:
                        yield queue
