"""From a project's folder to a draft of its config."""

import contextlib
import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

from watchbill.adapters import registry
from watchbill.adapters.init.draft import OPTIONAL_STORE, Draft
from watchbill.adapters.loading.sources import project_files
from watchbill.adapters.loading.versions import installed, unsupported
from watchbill.adapters.scanning import env_files
from watchbill.adapters.scanning.deployments import deployed
from watchbill.adapters.scanning.found import UNTRACED, Found
from watchbill.adapters.scanning.shell import Command, commands
from watchbill.core.config import env_file
from watchbill.core.config.connections import is_amqp_url
from watchbill.core.config.variables import expand
from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint


def inspect_project(project: Path, app: str | None = None, lines: Sequence[str] = ()) -> Draft:
    """`lines` are worker commands to use in place of the project's own.

    Imports the Celery app and Django's settings, in other processes. Connects to nothing.
    """
    files, notes = project_files(project), list[str]()
    chosen = env_files.choose(project, files)
    env_file.export({} if chosen is False else env_file.read(project / str(chosen or env_file.NAME)))
    given = [each for line in lines for each in commands(line, Command("--from", deployment="--from"))]
    started = given if lines else deployed(files, notes)
    named: dict[str, Found] = {}
    for adapter in registry.NAMES:
        every = registry.module(adapter, "init.connections").find(project, files, started, app, bool(lines))
        wanted = (found for found in every if found.supervisors[0].command or not lines)
        named |= {f"{adapter}_{number}".removesuffix("_1"): found for number, found in enumerate(wanted, 1)}
    if lines and not named:
        raise ConfigError(
            "--from takes a command that starts a worker: celery worker, celery multi start, rq worker, "
            "rq worker-pool, or manage.py rqworker. Its framework must be installed here, and a Celery app named "
            "with -A."
        )
    if not named:
        raise ConfigError(
            f"Found no Celery app, RQ queue or RQ_QUEUES under {project}. "
            "Run init in the project's folder, or name a Celery app with --app module:attribute."
        )
    served = {queue for found in named.values() for queue in found.served}
    for found in named.values():
        _finish(found, served, own_env_files=chosen is False)
    for found, other in permutations(named.values(), 2):
        same = found.place == other.place and (found.place or found.table.get("url") == other.table.get("url"))
        if same and found.table["adapter"] == other.table["adapter"]:
            theirs = {queue: 0 for queue in other.served if queue not in found.served}
            found.table["waits"] = found.table.get("waits", {}) | theirs
    if chosen is False:
        notes.append("The application chooses among env files, so Watchbill reads none. To name one, set env_file.")
    for adapter in dict.fromkeys(found.table["adapter"] for found in named.values()):
        missing = f"{adapter} is not installed here, so its worker commands could not be read."
        notes += filter(None, [unsupported(adapter) if installed(adapter) else missing])
    connections = named if len(named) > 1 else {"main": next(iter(named.values()))}
    return Draft(connections, _store_url(list(named.values())), chosen, notes)


def _finish(found: Found, served: set[str], *, own_env_files: bool) -> None:
    if url := found.table.get("url"):
        if "$(" in url or "`" in url:
            url = UNTRACED
            found.notes.append("A worker command computes its Redis URL. Check that url names the right variable.")
        if own_env_files:  # the default would be used where the application's file says otherwise
            url = re.sub(r"\$\{(\w+):-(?:[^{}]|\{[^{}]*\})*\}", r"${\1}", url)
        if not found.broker:
            found.endpoint = None
            with contextlib.suppress(ConfigError):  # its variable may not be set here
                found.endpoint = Endpoint.from_url(expand(url, []))
        found.table["url"] = without_password(url)
    if not any(each.command for each in found.supervisors):
        found.notes.append("Found no worker command. To carry one over, run `watchbill init --force --from COMMAND`.")
    if unserved := [queue for queue in found.queues if queue not in served]:
        found.notes.append(f"No worker command serves {', '.join(unserved)}, so no supervisor does.")
    found.queues = found.served


def without_password(url: str) -> str:
    """The URL with a variable in place of a password that the source spells out."""
    if whole := re.fullmatch(r"\$\{(\w+):-(\w+://.*)\}", url):
        return url if without_password(whole[2]) == whole[2] else f"${{{whole[1]}}}"

    def variable(match: re.Match[str]) -> str:
        named = re.fullmatch(r"\$\{(\w+)(:-.*)?\}", match[2])
        default = "RABBITMQ_PASSWORD" if is_amqp_url(url) else "REDIS_PASSWORD"
        return f"{match[1]}${{{named[1] if named else default}}}"

    url = re.sub(r"(://(?:\$\{[^}]*\}|[^:@/])*+:)(.+)(?=@)", variable, url)
    return re.sub(r"(password=)([^&]+)", variable, url)


def _store_url(connections: list[Found]) -> str | None:
    """Needed only where the connections are on different servers, or one has no Redis."""
    if any(found.needs_store for found in connections):
        return OPTIONAL_STORE
    endpoints = [found.endpoint for found in connections if found.endpoint]
    if len({endpoint.server for endpoint in endpoints}) < 2:
        return None
    plain = (f"redis://{endpoint}" for endpoint in endpoints if endpoint.options.keys() <= {"host", "port", "db"})
    urls = (found.table.get("url") for found in connections if not found.broker)
    return next(filter(None, [*urls, *(url for url in plain if " " not in url)]), "${WATCHBILL_STORE_URL}")
