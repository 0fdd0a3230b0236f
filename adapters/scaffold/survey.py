"""From a project's folder to a draft of its config."""

import contextlib
import re
from pathlib import Path

from watchbill.adapters.scaffold import celery_app, rq_queues
from watchbill.adapters.scaffold.draft import Draft, Found
from watchbill.adapters.scaffold.sources import project_files
from watchbill.core.config.variables import expand
from watchbill.core.endpoint import Endpoint
from watchbill.core.errors import ConfigError


def survey(project: Path, app: str | None = None) -> Draft:
    """Imports the Celery app and Django's settings, in other processes. Connects to nothing."""
    files = project_files(project)
    celery, rq = celery_app.find(project, files, app), rq_queues.find(project, files)
    named = {"celery": celery} if celery else {}
    named |= {f"rq_{number}" if number > 1 else "rq": found for number, found in enumerate(rq, 1)}
    if not named:
        raise ConfigError(
            f"Found no Celery app, RQ queue or RQ_QUEUES under {project}. "
            "Run init in the project's folder, or name a Celery app with --app module:attribute."
        )
    for found in named.values():
        if url := found.table.get("url"):
            with contextlib.suppress(ConfigError):  # its variable may not be set here
                found.endpoint = Endpoint.from_url(expand(url, []))
            found.table["url"] = without_password(url)
    connections = named if len(named) > 1 else {"main": next(iter(named.values()))}
    return Draft(connections, _store_url(list(named.values())))


def without_password(url: str) -> str:
    """The URL with a variable in place of a password that the source spells out."""
    if whole := re.fullmatch(r"\$\{(\w+):-(\w+://.*)\}", url):
        return url if without_password(whole[2]) == whole[2] else f"${{{whole[1]}}}"

    def variable(match: re.Match[str]) -> str:
        named = re.fullmatch(r"\$\{(\w+)(:-.*)?\}", match[2])
        return f"{match[1]}${{{named[1] if named else 'REDIS_PASSWORD'}}}"

    url = re.sub(r"(://(?:\$\{[^}]*\}|[^:@/])*+:)(.+)(?=@)", variable, url)
    return re.sub(r"(password=)([^&]+)", variable, url)


def _store_url(connections: list[Found]) -> str | None:
    """Needed only where the connections are on different servers."""
    endpoints = [found.endpoint for found in connections if found.endpoint]
    if len({endpoint.server for endpoint in endpoints}) < 2:
        return None
    plain = (f"redis://{endpoint}" for endpoint in endpoints if endpoint.options.keys() <= {"host", "port", "db"})
    urls = (found.table.get("url") for found in connections)
    return next(filter(None, [*urls, *(url for url in plain if " " not in url)]), "${WATCHBILL_STORE_URL}")
