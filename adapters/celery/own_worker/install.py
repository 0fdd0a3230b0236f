"""What `watchbill.install(app)` adds to the user's own `celery worker`."""

import logging
from typing import Any
from weakref import WeakSet

from celery import signals

from watchbill.adapters.celery.attempt.stamps import stamp_messages
from watchbill.adapters.loading.versions import check_version
from watchbill.core.errors import ConfigError, WatchbillError

_installed: WeakSet[Any] = WeakSet()


def install_on(app: Any) -> None:
    stamp_messages()
    _installed.add(app)
    signals.worker_init.connect(_on_worker_init, weak=False, dispatch_uid="watchbill.worker")


def is_installed(app: Any) -> bool:
    return app in _installed


def _only_stamps(app: Any) -> bool:
    """On RabbitMQ with no Redis the worker stays as it is, unless that would drop a job's policy."""
    from watchbill.adapters.celery.transports.amqp.address import uses_amqp
    from watchbill.adapters.celery.transports.amqp.store import store_of
    from watchbill.core.config import find_config, load_config
    from watchbill.core.policies.policy import Policies
    from watchbill.core.redis.no_redis import NEEDS_A_STORE, NO_REDIS

    if not uses_amqp(app):
        return False
    config = load_config(alerts=False) if find_config() else None
    if store_of(config, app) != NO_REDIS:
        return False
    policies = Policies(config)
    for name, task in app.tasks.items():
        if keys := policies.resolve(name, task.run).own - {"tags", "silenced"}:
            raise ConfigError(f"{name} has {', '.join(sorted(keys))}. {NEEDS_A_STORE}")
    logging.getLogger("watchbill.worker").warning("With no [store] url, Watchbill only stamps the jobs that are sent.")
    return True


def _on_worker_init(sender: Any, **_: Any) -> None:
    if sender.app not in _installed or sender.options.get("watchbill_supervised"):
        return
    try:
        check_version("celery")
        if _only_stamps(sender.app):
            return
        # Producers never get here, and so never pay for these imports.
        import billiard

        from watchbill.adapters.celery.own_worker.hooks import OwnHooks

        methods = {getattr(sender, "pool_start_method", "fork"), billiard.get_start_method()}
        OwnHooks(sender.app).connect(forks=methods == {"fork"})
    except Exception as error:
        # Celery swallows a receiver's exceptions, and the worker would then run its jobs without their policies.
        why = error if isinstance(error, WatchbillError) else f"cannot start ({type(error).__name__}: {error})"
        raise SystemExit(f"watchbill: {why}") from None
