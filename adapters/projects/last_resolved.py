"""Reaching Redis while the application on disk is broken, by how its connections last resolved on this host.

No password is written down, only which variable or config URL held it.
"""

import hashlib
import io
import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError
from watchbill.core.process.private_folder import private_folder, replace_file
from watchbill.core.project import Project
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.supervisor.master.local_socket import local_connections

_SECRET_OPTIONS = ("password", "ssl_password")
_URL_PASSWORD = re.compile(r"://[^:/@]*:([^;]*)@|password=([^&;]*)")
_CHOOSES_BROKER = re.compile(r"REDIS|VALKEY|AMQP|RABBIT|BROKER|SETTINGS_MODULE|CONFIG_MODULE")


class _Source(NamedTuple):
    """Where a password was found."""

    name: str
    part: int


def open_or_recall(config: Config, warn: Callable[[str], None]) -> Project:
    """Like `open_project`. If the app does not load, use what a run or an earlier command on this host resolved."""
    try:
        project = open_project(config)
    except ConfigError as error:
        brokers = (config.path and local_connections(config.path)) or _recall(config)
        if not brokers or brokers.keys() != config.connections.keys():
            raise
        where = ", ".join(f"{name} at {each.place}" for name, each in brokers.items())
        warn(f"{error}\nUsing the connections as they last resolved on this host: {where}.")
        return Project(config, brokers)
    remember(project)
    return project


def remember(project: Project) -> None:
    with suppress(OSError):
        path, written = _file(project.config), io.BytesIO()
        try:
            _Writer(written, _passwords(project.config)).dump((_settings(), project.connections))
        except (pickle.PicklingError, AttributeError, TypeError):
            path.unlink(missing_ok=True)
        else:
            replace_file(path, written.getvalue())


def _recall(config: Config) -> dict[str, Connection]:
    with suppress(Exception), _file(config).open("rb") as file:  # Only this user can write to the folder.
        settings, brokers = _Reader(file, _passwords(config)).load()
        # A variable that has changed may mean another broker, and a pause must not go to the wrong one.
        if all(settings.get(name, value) == value for name, value in _settings().items()):
            return dict(brokers)
    return {}


def _file(config: Config) -> Path:
    connections = {name: each.model_dump(mode="json") for name, each in config.connections.items()}
    identity = _URL_PASSWORD.sub("", repr([config.path, config.environment, connections]))
    return private_folder("brokers") / hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:24]


def _settings() -> dict[str, str]:
    """Digests of the variables that are likely to choose the broker, without their passwords."""
    return {
        name: hashlib.sha256(os.fsencode(_URL_PASSWORD.sub("", value))).hexdigest()
        for name, value in os.environ.items()
        if _CHOOSES_BROKER.search(f"{name} {value.partition('://')[0].upper() * ('://' in value)}")
        and not re.search("PASS|SECRET|AUTH|TOKEN|KEY$", name)
    }


def _passwords(config: Config) -> dict[_Source, str]:
    texts = {**os.environ, "store.url": config.store.url or "", "RabbitMQ's default": "guest"}
    for name, each in config.connections.items():
        texts |= {f"connections.{name}": each.url or "", f"connections.{name}.management": each.management_url or ""}
    found: dict[_Source, str] = {}
    for name, text in texts.items():
        inner = ["".join(groups) for groups in _URL_PASSWORD.findall(text)]
        found |= {_Source(name, part): each for part, each in enumerate([text, *inner, *map(unquote, inner)])}
    return found


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, passwords: dict[_Source, str]) -> None:
        super().__init__(file)
        self._sources = {password: source for source, password in passwords.items()}
        self._cleared: list[Any] = []

    def persistent_id(self, obj: Any) -> Any:
        is_address = isinstance(obj, Endpoint) or (is_dataclass(obj) and hasattr(obj, "password"))
        if not is_address or any(obj is each for each in self._cleared):
            return None
        self._cleared.append(_with_options(obj, self._without_secret))
        return self._cleared[-1]

    def _without_secret(self, name: str, value: Any) -> Any:
        if name in _SECRET_OPTIONS and value in self._sources:
            return self._sources[value]
        if value and (name in _SECRET_OPTIONS or (name == "credential_provider" and not isinstance(value, str))):
            raise pickle.PicklingError("only the application knows this secret")
        return value


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, passwords: dict[_Source, str]) -> None:
        super().__init__(file)
        self._passwords = passwords

    def persistent_load(self, pid: Any) -> Any:
        return _with_options(pid, lambda _, value: self._passwords[value] if isinstance(value, _Source) else value)


def _with_options(endpoint: Any, change: Callable[[str, Any], Any]) -> Any:
    """Of an Endpoint, or of another server's address, which is a dataclass with a `password`."""
    if not isinstance(endpoint, Endpoint):
        return replace(endpoint, password=change("password", endpoint.password))
    options, sentinel_options = (
        {name: change(name, value) for name, value in each.items()}
        for each in (endpoint.options, endpoint.sentinel_options)
    )
    return replace(endpoint, options=options, sentinel_options=sentinel_options)
