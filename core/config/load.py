"""From a file to a Config: the environment is laid over it, variables are filled in, and the result is checked."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from watchbill.core.config import env_file
from watchbill.core.config.consistency import conflicts, inert_timeouts
from watchbill.core.config.environments import MAX_ENVIRONMENTS, Tables, locate, merge, typos
from watchbill.core.config.files import find_config, read_tables
from watchbill.core.config.problems import MAX_SHOWN, Problem, choices, refusal, toml_key
from watchbill.core.config.schema import Config
from watchbill.core.config.validation import validate
from watchbill.core.config.variables import expand
from watchbill.core.errors import ConfigError

_SENDERS = ("slack", "routes", "apprise", "heartbeat_url")


def load_config(
    path: Path | str | None = None,
    env: str | None = None,
    *,
    alerts: bool = True,
    senders: bool = True,
    dashboard: bool = True,
    allow_inert: bool = False,
    export: bool = False,
) -> Config:
    """Read the config. With `alerts=False` the tables that only operators' commands need are left unread.

    `senders=False` leaves out only where alerts are sent, for a process that shows them, and
    `dashboard=False` the dashboard's password, for one that does not serve it.
    `allow_inert` is for `doctor`, which reports a timeout that cannot work as one finding among the rest.
    `export` also adds the env file to the environment. That is for our commands: a user's own process keeps its own.
    """
    file = find_config(path)
    if file is None:
        raise ConfigError(
            "No watchbill.toml, or pyproject.toml with [tool.watchbill], in this folder or above it. "
            "Run `watchbill init`, or name a file with --config."
        )
    base = read_tables(file)
    if export:
        env_file.export({})
    name = env or os.environ.get("WATCHBILL_ENV") or _from_env_file(file, base).get("WATCHBILL_ENV") or None
    overlays = _take_environments(file, base, name)
    for tables in (base, *overlays.values()):
        if not alerts:
            _drop(tables, ["alerts"])
            if isinstance(shown := tables.pop("dashboard", None), dict):  # workers mask what they store by these
                tables["dashboard"] = {key: shown[key] for key in ("secret_names", "hide_arguments") if key in shown}
        elif not senders:
            _drop(tables.get("alerts"), _SENDERS)
        if not dashboard:
            _drop(tables.get("dashboard"), ["password"])
    overlay = overlays.pop(name or "", {})

    def refuse(problems: Iterable[Problem]) -> None:
        if found := list(islice(problems, MAX_SHOWN + 1)):
            raise refusal(file, [locate(problem, name, base, overlay) for problem in found])

    unset: list[Problem] = []
    tables = merge(base, overlay)
    variables = _from_env_file(file, tables)
    if export:
        refuse(_export(file, tables, variables))
    config, faults = validate(expand(tables, unset, (), {**variables, **os.environ}))
    # A value whose variable is missing is wrong for that reason alone.
    unknown = {problem.place for problem in unset}
    faults = [fault for fault in faults if fault.place not in unknown or fault.kind == "extra_forbidden"]
    refuse([*unset, *(fault.problem() for fault in faults[: MAX_SHOWN + 1])])
    assert config is not None
    refuse(conflicts(config))
    refuse(() if allow_inert else inert_timeouts(config))
    refuse(_typos_elsewhere(base, overlays))
    return config.model_copy(update={"path": file, "environment": name})


def _from_env_file(config: Path, tables: Tables) -> dict[str, str]:
    named = expand(tables.get("env_file", env_file.NAME), [])
    return env_file.read(config.parent / named) if isinstance(named, str) else {}


def _export(config: Path, tables: Tables, variables: dict[str, str]) -> Iterator[Problem]:
    if "env_file" not in tables:
        env_file.refuse_if_unclear(config.parent)
    elif (named := expand(tables["env_file"], [])) and Path(str(named)).name != env_file.NAME and not variables:
        yield Problem(("env_file",), "names a file that cannot be read, or is empty")
    env_file.export(variables)


def _drop(table: object, keys: Iterable[str]) -> None:
    if isinstance(table, dict):
        for key in keys:
            table.pop(key, None)


def _take_environments(file: Path, tables: Tables, chosen: str | None) -> dict[str, Tables]:
    overlays = tables.pop("environments", {})
    if not isinstance(overlays, dict) or not all(isinstance(overlay, dict) for overlay in overlays.values()):
        raise ConfigError(f"{file}: environments: must hold a table for each one, such as [environments.local]")
    if len(overlays) > MAX_ENVIRONMENTS:
        raise ConfigError(f"{file}: environments: there may be at most {MAX_ENVIRONMENTS}")
    if chosen and overlays and chosen not in overlays:
        raise ConfigError(
            f'{file}: there is no environment "{chosen}". {choices(chosen, overlays)} '
            f"If it changes nothing, add an empty [environments.{toml_key(chosen)}]."
        )
    return overlays


def _typos_elsewhere(base: Tables, overlays: dict[str, Tables]) -> Iterator[Problem]:
    """A typo for production should be found on a laptop, not in the deploy."""
    for name, overlay in overlays.items():
        for fault in typos(base, overlay):
            yield locate(fault.problem(), name, base, overlay)
