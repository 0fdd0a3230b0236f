"""Django's atomic blocks, through `on_commit`, so that jobs keep their order among the application's own hooks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from watchbill.adapters.commit.pending import Join, Pending, reporting_failures
from watchbill.adapters.loading.patching import Args, Kwargs, wrap


class _Hook:
    def __init__(self, pending: Pending, savepoints_made: int) -> None:
        self.pending = pending
        self.savepoints_made = savepoints_made
        self.called = False

    def __call__(self) -> None:
        if not self.called:
            self.called = True
            self.pending.committed()


def patch(base: Any) -> None:
    wrap(base.BaseDatabaseWrapper, "run_and_clear_commit_hooks", _run_hooks)
    wrap(base.BaseDatabaseWrapper, "savepoint_rollback", _savepoint_rollback)


def open_transactions() -> Iterator[Join]:
    from django.conf import settings
    from django.db import connections

    if not settings.configured:
        return
    for connection in connections.all(initialized_only=True):
        # With autocommit off no block commits on exit, and Django may never run its hooks.
        if connection.in_atomic_block and connection.commit_on_exit:
            yield partial(_join, connection)


def _join(connection: Any, pending: Pending) -> None:
    connection.on_commit(_Hook(pending, connection.savepoint_state))


def _run_hooks(run: Any, connection: Any, args: Args, kwargs: Kwargs) -> None:
    ours = [entry[1] for entry in connection.run_on_commit if isinstance(entry[1], _Hook)]
    if not ours:
        run(*args, **kwargs)
        return
    with reporting_failures():
        try:
            run(*args, **kwargs)
        finally:
            # Django forgets the remaining hooks when one raises, though the rows are committed.
            for hook in ours:
                hook()


def _savepoint_rollback(rollback: Any, connection: Any, args: Args, kwargs: Kwargs) -> None:
    """Django drops hooks for a nested `atomic`, but not for a savepoint made with `transaction.savepoint()`."""
    rollback(*args, **kwargs)
    number = str(args[0] if args else kwargs["sid"]).rpartition("_x")[2]  # Django's ids end in a running count
    if number.isdigit():
        connection.run_on_commit = [
            entry
            for entry in connection.run_on_commit
            if not (isinstance(entry[1], _Hook) and entry[1].savepoints_made >= int(number))
        ]
