"""Finding a project's RQ queues: in django-rq's settings, or else where its source makes them."""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from watchbill.adapters.loading import django_project
from watchbill.adapters.loading.importing import prepare_path
from watchbill.adapters.loading.sources import Source, argument, assignments, calls
from watchbill.adapters.loading.versions import installed
from watchbill.adapters.rq.django_queues import queues_by_database
from watchbill.adapters.rq.init import cron_command, own_commands, rq_command, rq_settings
from watchbill.adapters.scanning.found import UNTRACED, Found, Supervisor, unsized
from watchbill.adapters.scanning.options import Options
from watchbill.adapters.scanning.probe import probe, pythonpath
from watchbill.adapters.scanning.shell import Command
from watchbill.adapters.scanning.values import Values
from watchbill.core.config import Config
from watchbill.core.redis.endpoint import Endpoint

_MAKES_A_QUEUE = ("rq.Queue", "rq.queue.Queue", "rq.decorators.job")
_FUNCTION_POSITION = {"enqueue": 0, "enqueue_call": 0, "prepare_data": 0, "enqueue_in": 1, "enqueue_at": 1}


def find(
    project: Path, files: list[Source], commands: list[Command], app: str | None, only_commands: bool
) -> list[Found]:
    sources = [file for file in files if file.path.suffix == ".py"]
    own = {source.path.stem: source.path for source in sources if own_commands.is_worker_command(source.path)}
    workers = [options for command in commands for options in rq_command.workers(command, own)]
    if only_commands and not workers:
        return []
    manage = next((source for source in sources if source.path.name == "manage.py" and source.names), None)
    roots = pythonpath(manage.names[0][0]) if manage else []
    if manage and any(b"RQ_QUEUES" in source.text for source in sources):
        known = _in_django(project, roots, workers)
    else:
        known = _in_source(sources, roots)
    found = _with_workers(project, sources, known, workers, own)
    for each in found:
        each.supervisors = each.supervisors or [Supervisor(unsized(each.queues))]
    crons = [options for command in commands for options in cron_command.crons(command)] if installed("rq") else []
    cron_command.carry_over(found, crons, named_by_user=only_commands)
    for file in own.values() if found else ():
        found[0].notes.append(f"{own_commands.describe(file.relative_to(project))} {own_commands.ADVICE}")
    return found


def _with_workers(
    project: Path, sources: list[Source], known: list[Found], workers: list[Options], own: Collection[str]
) -> list[Found]:
    """Commands with the same Redis and the same classes share a connection. A Redis that none serves stays as found."""
    found: list[Found] = []
    unused = list(known)
    for options in workers:
        names, module = rq_command.queues(options), options.text("--config")
        place = options.location(project, *options.texts("--path"), options.text("--pythonpath") or "")
        url = rq_command.url(options)
        options.working_folder(project)
        if module:
            listed, in_settings, roots = rq_settings.read(project, sources, module, place["pythonpath"], options)
            names, url, place["pythonpath"] = names or listed, url or in_settings, roots
        if not names and options.given.get(rq_command.MANAGED) in own and known:
            names = known[0].queues
            options.lost.append("the queues that the project's own command chooses (all of them are served)")
        names = names or ["default"]
        base = max(known, key=lambda each: len({*names} & {*each.queues}), default=Found({"adapter": "rq"}, []))
        table = {**base.table, "preload": [module] if module else []}
        given = {**place, **rq_command.connection(options)}
        given["django_settings"] = options.text("--settings") or place["django_settings"]
        given["pythonpath"] = list(dict.fromkeys([*place["pythonpath"], *base.table.get("pythonpath", ())]))
        if url or (rq_command.MANAGED not in options.given and table.get("url", not base.endpoint) in (UNTRACED, True)):
            given["url"] = url or rq_command.url_by_default(options)
        table |= {key: value for key, value in given.items() if value}
        supervisor = rq_command.supervisor(options, names)
        # Another deployment's way to start the same workers may spell their Redis differently.
        alike = (each for each in found if each.table == table or _starts_elsewhere(each, names, options))
        if not (connection := next(alike, None)):
            notes = [] if "url" in given else list(base.notes)
            found.append(connection := Found(table, list(base.queues), base.endpoint, notes))
        connection.add(supervisor, options)
        unused = [each for each in unused if each is not base]
    return [*found, *unused]


def _starts_elsewhere(found: Found, queues: list[str], options: Options) -> bool:
    return options.command.deployment not in found.deployments and set(queues) <= set(found.served)


def _in_django(project: Path, roots: list[str], workers: list[Options]) -> list[Found]:
    # The settings module is left to manage.py and the environment, so that production can name its own.
    table: dict[str, Any] = {"adapter": "rq", "pythonpath": roots}
    first = workers[0] if workers else Options(Command(""), {}, [])
    module = first.given.get("--settings") or first.location(project)["django_settings"]
    groups = probe(_read_settings, project, {**table, "django_settings": module}, first.command.env)
    return [
        Found({**table, "queues": queues if len(groups) > 1 else []}, queues, endpoint) for endpoint, queues in groups
    ]


def _read_settings(config: Config) -> list[tuple[Endpoint, list[str]]]:
    prepare_path(config)
    django_project.export_settings(config, "main")
    return queues_by_database()


def _in_source(sources: list[Source], roots: list[str]) -> list[Found]:
    users = [
        source for source in sources if re.search(rb"^\s*(from rq|import [\w., ]*\brq)\b", source.text, re.MULTILINE)
    ]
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
    # Of several clients, one may be the cache's.
    traced = list(by_url) or list(dict.fromkeys(filter(None, clients)))
    guessed = None if by_url or len(traced) == 1 else UNTRACED
    by_url.setdefault(guessed or traced[0], []).extend(untraced)
    modules = _job_modules(sources)
    table = {
        "pythonpath": sorted({*roots, *(path for root, _ in modules for path in pythonpath(root))}),
        "serializer": "json" if any(b"JSONSerializer" in source.text for source in users) else None,
    }
    notes = ["The source does not tell which Redis the RQ queues are on. Check that url names the right variable."]
    found = [
        Found({"adapter": "rq", "url": url, **table}, list(dict.fromkeys(queues)), notes=notes * (url == guessed))
        for url, queues in by_url.items()
    ]
    for source in users:
        if any(_is_a_worker(source.full_name(call.func)) for call in calls(source.tree)):
            found[0].notes.append(
                f"{source.path.relative_to(source.project)} makes a worker of its own, and `watchbill run` does not "
                "run that file. Carry its queues' order, its classes and its set-up over by hand."
            )
    return found


def _is_a_worker(called: str) -> bool:
    return called.startswith("rq.") and called.endswith("Worker")


def _may_hold_settings(source: Source) -> bool:
    path = str(source.path.relative_to(source.project))
    return bool(re.search("settings|conf|const", path) or re.search(rb"(?i)redis|queue", source.text))


def _queues(sources: list[Source], values: Values) -> Iterator[tuple[str | None, str]]:
    for source in sources:
        for call in calls(source.tree):
            called = source.full_name(call.func)
            if called in _MAKES_A_QUEUE or _is_a_worker(called):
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
