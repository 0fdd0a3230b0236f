"""Finding a project's Celery application."""

import ast
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from watchbill.adapters.celery.application import load_app, resolve_broker
from watchbill.adapters.importing import LoadError
from watchbill.adapters.scaffold.draft import Found
from watchbill.adapters.scaffold.probe import probe, pythonpath
from watchbill.adapters.scaffold.sources import Source, argument, assignments, calls
from watchbill.core.broker import Broker
from watchbill.core.config import Config
from watchbill.core.errors import ConfigError

MAX_GUESSES = 12

_DEPLOYMENT_FILE = re.compile(r"Procfile.*|Dockerfile.*|Makefile|.*\.(ya?ml|sh|service|conf|ini)")
_WORKER_COMMAND = re.compile(rb"""celery["', ]+(?:worker["', ]+)?(?:-A|--app)["', =]+([\w.:]+)""")
_SENDERS = ("apply_async", "send_task", "signature", "set", "task", "shared_task")


def find(project: Path, files: list[Source], named: str | None) -> Found | None:
    """The first guess that imports and has a Redis broker; else the likeliest that failed to import, with a note."""
    sources = [file for file in files if file.path.suffix == ".py" and b"celery" in file.text.lower()]
    guesses = _rooted([named], files) if named else _guesses(files, sources)
    failures: list[tuple[Found, ConfigError]] = []
    for root, app in islice(dict.fromkeys(guesses), MAX_GUESSES):
        found = Found({"adapter": "celery", "app": app, "pythonpath": pythonpath(root)}, ["celery"])
        try:
            broker = probe(_read, project, found.table)
        except ConfigError as error:
            failures.append((found, error))
        else:
            found.endpoint, found.queues = broker.endpoint, list(dict.fromkeys([*broker.queues, *_sent_to(files)]))
            return found
    if not failures:
        return None
    found, cause = next((failure for failure in failures if not isinstance(failure[1], LoadError)), failures[0])
    if named or not isinstance(cause, LoadError):
        raise ConfigError(str(cause).rpartition("connections.main: ")[2])
    found.queues = list(dict.fromkeys([*found.queues, *_sent_to(files)]))
    found.notes.append(f"{cause}\nSo its queues are a guess. Put that right, then run `watchbill init --force`.")
    return found


def _read(config: Config) -> Broker:
    load_app(config, "main")
    return resolve_broker(config, "main")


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
