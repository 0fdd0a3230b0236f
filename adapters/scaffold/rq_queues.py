"""Finding a project's RQ queues: in django-rq's settings, or else where its source makes them."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from watchbill.adapters import django_project
from watchbill.adapters.importing import prepare_path
from watchbill.adapters.rq.django_queues import queues_by_database
from watchbill.adapters.scaffold.draft import Found
from watchbill.adapters.scaffold.probe import probe, pythonpath
from watchbill.adapters.scaffold.sources import Source, argument, assignments, calls
from watchbill.adapters.scaffold.values import Values
from watchbill.core.config import Config
from watchbill.core.endpoint import Endpoint

USUAL_URL = "${REDIS_URL:-redis://localhost:6379/0}"

_MAKES_A_QUEUE = ("rq.Queue", "rq.queue.Queue", "rq.decorators.job")
_FUNCTION_POSITION = {"enqueue": 0, "enqueue_call": 0, "prepare_data": 0, "enqueue_in": 1, "enqueue_at": 1}


def find(project: Path, files: list[Source]) -> list[Found]:
    sources = [file for file in files if file.path.suffix == ".py"]
    manage = next((source for source in sources if source.path.name == "manage.py" and source.names), None)
    if manage and any(b"RQ_QUEUES" in source.text for source in sources):
        return _in_django(project, manage.names[0][0], sources)
    return _in_source(sources, pythonpath(manage.names[0][0]) if manage else [])


def _in_django(project: Path, root: str, sources: list[Source]) -> list[Found]:
    # The settings module is left to manage.py and the environment, so that production can name its own.
    table = {"adapter": "rq", "pythonpath": pythonpath(root)}
    groups = probe(_read_settings, project, table)
    preload = [module for _, module in _job_modules(sources)]
    return [
        Found({**table, "queues": queues if len(groups) > 1 else [], "preload": preload}, queues, endpoint)
        for endpoint, queues in groups
    ]


def _read_settings(config: Config) -> list[tuple[Endpoint, list[str]]]:
    prepare_path(config)
    django_project.export_settings(config, "main")
    return queues_by_database()


def _in_source(sources: list[Source], roots: list[str]) -> list[Found]:
    users = [source for source in sources if re.search(rb"^\s*(from|import) rq\b", source.text, re.MULTILINE)]
    settings = [source for source in sources if re.search(rb"^QUEUES\b", source.text, re.MULTILINE)]
    if not users:
        return []
    values = Values([source for source in sources if _may_hold_settings(source)])
    by_url: dict[str | None, list[str]] = {}
    for url, queue in [*_queues(users, values), *_listed(settings, values)]:
        by_url.setdefault(url, []).append(queue)
    # Queues whose client cannot be traced are taken to be with the others.
    untraced = by_url.pop(None, [] if by_url else ["default"])
    clients = (values.redis_url(source, call) for source in users for call in calls(source.tree))
    by_url.setdefault(next(filter(None, [*by_url, *clients]), USUAL_URL), []).extend(untraced)
    modules = _job_modules(sources)
    table = {
        "preload": [module for _, module in modules],
        "pythonpath": sorted({*roots, *(path for root, _ in modules for path in pythonpath(root))}),
        "serializer": "json" if any(b"JSONSerializer" in source.text for source in users) else None,
    }
    notes = ["The Redis of the RQ queues could not be told from the source. Check url."]
    return [
        Found({"adapter": "rq", "url": url, **table}, list(dict.fromkeys(queues)), notes=notes * (url == USUAL_URL))
        for url, queues in by_url.items()
    ]


def _may_hold_settings(source: Source) -> bool:
    path = str(source.path.relative_to(source.project))
    return bool(re.search("settings|conf|const", path) or re.search(rb"(?i)redis|queue", source.text))


def _queues(sources: list[Source], values: Values) -> Iterator[tuple[str | None, str]]:
    for source in sources:
        for call in calls(source.tree):
            called = source.full_name(call.func)
            if called in _MAKES_A_QUEUE or (called.startswith("rq.") and called.endswith("Worker")):
                given = argument(call, 0, "name") or argument(call, None, "queue") or argument(call, None, "queues")
                url = values.redis_url(source, argument(call, 1 if "Queue" in called else None, "connection"))
                yield from ((url, name) for name in (_names(source, given, values) if given else ["default"]))


def _listed(sources: list[Source], values: Values) -> Iterator[tuple[str | None, str]]:
    """From a settings module of the kind that `rq worker -c` takes."""
    for source in sources:
        settings = dict(assignments(source.tree, nested=False))
        url = values.text(source, settings.get("REDIS_URL"))
        yield from ((url, name) for name in _names(source, settings.get("QUEUES"), values))


def _names(source: Source, node: ast.expr | None, values: Values) -> list[str]:
    if isinstance(node, ast.Name):  # perhaps the variable of a loop over the names
        loops = (loop for loop in ast.walk(source.tree) if isinstance(loop, ast.For | ast.comprehension))
        node = next((loop.iter for loop in loops if source.full_name(loop.target) == node.id), node)
    source, node = values.follow(source, node)
    members = node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]
    texts = (values.text(source, member) for member in members)
    return [name for text in texts if text and "${" not in (name := re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text))]


def _job_modules(sources: list[Source]) -> list[tuple[str, str]]:
    """The folder and name of each module whose functions are enqueued; failing that, those that are named so."""
    wanted = set()
    for source in sources:
        if b"enqueue" in source.text or b"@job" in source.text or b".job" in source.text:
            wanted |= {name.rpartition(".")[0] for name in _enqueued(source)}
    stems = {module.rpartition(".")[2] for module in wanted} | {"__init__"}
    found = [name for source in sources if source.path.stem in stems for name in source.names if name[1] in wanted]
    usual = (source for source in sources if source.path.stem in ("jobs", "tasks") and b"celery" not in source.text)
    return list(dict.fromkeys(found or [source.names[0] for source in usual if source.names]))


def _enqueued(source: Source) -> Iterator[str]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Call) and (method := source.last_name(node.func)) in _FUNCTION_POSITION:
            match argument(node, _FUNCTION_POSITION[method], "func"):
                case ast.Constant(str(name)):
                    yield name
                case ast.expr() as function:
                    yield source.full_name(function)
        elif isinstance(node, ast.FunctionDef) and source.names:
            decorators = (source.full_name(getattr(decorator, "func", decorator)) for decorator in node.decorator_list)
            if any(re.fullmatch(r"(django_)?rq\.(decorators\.)?job", name) for name in decorators):
                yield f"{source.names[0][1]}.{node.name}"
