"""The module that `rq worker -c` takes."""

import importlib
from functools import partial
from pathlib import Path
from urllib.parse import quote

from watchbill.adapters.loading.importing import prepare_path, users_code
from watchbill.adapters.loading.sources import Source, assignments
from watchbill.adapters.scanning.options import Options
from watchbill.adapters.scanning.probe import probe, pythonpath
from watchbill.adapters.scanning.values import Values
from watchbill.core.config import Config
from watchbill.core.errors import ConfigError

_UNKNOWN = "${RQ_REDIS_URL}"
_DEFAULTS = {"REDIS_HOST": "localhost", "REDIS_PORT": "6379", "REDIS_DB": "0", "REDIS_PASSWORD": "", "REDIS_SSL": ""}


def read(
    project: Path, sources: list[Source], module: str, roots: list[str], options: Options
) -> tuple[list[str], str, list[str]]:
    """Its queues, its Redis, and the folders to import from. The URL comes from its text, to keep its variables."""
    places = [(root, source) for source in sources for root, name in source.names if name == module]
    root, source = min(places, key=lambda place: place[0] not in roots, default=(".", None))
    roots = list(dict.fromkeys([*roots, *pythonpath(root)]))
    table = {"adapter": "rq", "pythonpath": roots}
    try:
        queues, names = probe(partial(_import, module), project, table, options.command.env)
    except ConfigError as error:
        options.lost.append(f"the queues in {module} ({error})")
        queues, names = [], []
    options.lost += [f"{name} in {module}" for name in names if name == "DICT_CONFIG" or name.startswith("REDIS_SSL_")]
    url = source and _url(source, sources, names)
    if not url:
        options.lost.append(f"the Redis that {module} names (its text does not tell which it is)")
    return queues, url or _UNKNOWN, roots


def _import(module: str, config: Config) -> tuple[list[str], list[str]]:
    prepare_path(config)
    with users_code(module):
        settings = vars(importlib.import_module(module))
        return list(map(str, settings.get("QUEUES", ()))), [name for name in settings if settings[name] is not None]


def _url(source: Source, sources: list[Source], names: list[str]) -> str | None:
    values = Values(sources)
    written = {*dict(assignments(source.tree, nested=False)), *names}
    if "REDIS_URL" in written:
        return values.setting(source, "REDIS_URL")
    parts = [values.setting(source, name) if name in written else usual for name, usual in _DEFAULTS.items()]
    if "SENTINEL" in written or None in parts[:3]:
        return None
    host, port, db, password, tls = parts
    login = f":{password if '${' in password else quote(password, safe='')}@" if password else ""
    return f"{'rediss' if str(tls).lower() in ('true', 'yes') else 'redis'}://{login}{host}:{port}/{db}"
