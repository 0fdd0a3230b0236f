"""SQLAlchemy's transactions: those of sessions and of plain connections, sync and async.

SQLAlchemy has no "current transaction", so each thread or task remembers those that it has used. Any read begins
one, even `order.id` just after a commit, and it usually ends in a rollback. So a transaction that began by itself
holds jobs back only once it has something to commit.
"""

import itertools
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

from watchbill.adapters.commit.pending import Join, Pending, reporting_failures
from watchbill.adapters.loading.patching import Args, Kwargs, wrap

_READS = re.compile(
    r"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(?:select|with|show|pragma|explain|values|set|begin)\b", re.I | re.S
)
_WRITES_AFTER_ALL = re.compile(
    r"\b(?:into|delete\s+from|update\s+\S+\s+(?:as\s+\S+\s+)?set|for\s+(?:no key )?update)\b", re.I
)


@dataclass
class _State:
    holds: bool = False  # begun on purpose, or has written
    order: int = field(default_factory=itertools.count().__next__)
    waiting: list[Pending] = field(default_factory=list)
    savepoints: WeakSet[Any] = field(default_factory=WeakSet)
    session: ref[Any] | None = None  # for a connection's transaction: the session's transaction that uses it


# Weak throughout: a forgotten session must still give its connection back.
_states: WeakKeyDictionary[Any, _State] = WeakKeyDictionary()
_used: ContextVar[tuple[ref[Any], ...]] = ContextVar("watchbill_transactions", default=())


def patch_core(sqlalchemy: Any) -> None:
    wrap(sqlalchemy.Connection, "begin", _begin)
    wrap(sqlalchemy.Connection, "begin_twophase", _begin)
    wrap(sqlalchemy.Connection, "_autobegin", _autobegin)
    wrap(sqlalchemy.Connection, "begin_nested", _begin_nested)
    wrap(sqlalchemy.Transaction, "commit", _commit)
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _executing)


def patch_orm(orm: Any) -> None:
    from sqlalchemy import event

    on_purpose = orm.SessionTransactionOrigin.BEGIN  # first, so that SQLAlchemy 1 is refused before any change
    wrap(orm.SessionTransaction, "commit", _commit)
    event.listen(orm.Session, "after_transaction_create", partial(_session_began, on_purpose))
    event.listen(orm.Session, "after_begin", _session_connected)
    event.listen(orm.Session, "after_attach", _session_used)


def open_transactions() -> Iterator[Join]:
    for transaction in _still_open():
        state = _states[transaction]
        savepoints = [savepoint for savepoint in state.savepoints if savepoint.is_active]
        if state.holds or savepoints or _has_unflushed_changes(transaction):
            yield from (_state(each).waiting.append for each in (transaction, *savepoints))


def _has_unflushed_changes(transaction: Any) -> bool:
    session = getattr(transaction, "session", None)
    if session is None or not (session.new or session.deleted or session.dirty):
        return False
    _states[transaction].holds = True  # those sets are built on each read
    return True


def _state(transaction: Any) -> _State:
    if transaction not in _states:
        _states[transaction] = _State()
    return _states[transaction]


def _still_open() -> list[Any]:
    return [transaction for used in _used.get() if (transaction := used()) is not None and transaction.is_active]


def _use(transaction: Any) -> _State:
    """Noted at each use, since web frameworks may begin a transaction in one thread and use it in another."""
    state = _state(transaction)
    if ref(transaction) not in _used.get():
        alive = [used for used in _used.get() if not _has_ended(used())]
        _used.set((*alive, ref(transaction)))
    return state


def _has_ended(transaction: Any) -> bool:
    # A session's transaction is also inactive while it connects.
    if session := getattr(transaction, "session", None):
        return session.get_transaction() is not transaction
    return transaction is None or not transaction.is_active


def _commit(commit: Any, transaction: Any, args: Args, kwargs: Kwargs) -> None:
    state = _states.get(transaction)
    if state is None:
        commit(*args, **kwargs)
        return
    # A connection commits the savepoints that are still open, without a word to them.
    ending = [*(savepoint for savepoint in state.savepoints if savepoint.is_active), transaction]
    with reporting_failures():
        commit(*args, **kwargs)
        for each in ending:
            waiting, _state(each).waiting = _state(each).waiting, []
            for pending in waiting:
                pending.committed()


def _begin(begin: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    transaction = begin(*args, **kwargs)
    _use(transaction).holds = True
    return transaction


def _autobegin(autobegin: Any, connection: Any, args: Args, kwargs: Kwargs) -> None:
    autobegin(*args, **kwargs)
    if transaction := connection.get_transaction():
        _state(transaction).holds = False


def _begin_nested(begin_nested: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    savepoint = begin_nested(*args, **kwargs)
    _state(savepoint)
    _use(connection.get_transaction()).savepoints.add(savepoint)
    return savepoint


def _executing(connection: Any, _cursor: Any, statement: str, *_: Any) -> None:
    transaction = connection.get_transaction()
    if transaction is None:
        return
    states = [_use(transaction)]
    if states[0].session and (owner := states[0].session()):
        states.append(_use(owner))
    if not all(state.holds for state in states) and _writes(statement) and not connection._is_autocommit_isolation():
        for state in states:
            state.holds = True


def _writes(statement: str) -> bool:
    return not _READS.match(statement) or bool(_WRITES_AFTER_ALL.search(statement))


def _session_began(on_purpose: Any, session: Any, transaction: Any) -> None:
    if transaction.nested:
        _state(transaction)
        _use(session.get_transaction()).savepoints.add(transaction)
    elif transaction.parent is None:
        _use(transaction).holds = transaction.origin is on_purpose


def _session_connected(_session: Any, transaction: Any, connection: Any) -> None:
    if transaction.parent is None:
        state = _state(connection.get_transaction())
        state.session = ref(transaction)
        if state.order > _state(transaction).order:
            state.holds = False  # the session began it, so the session's own state decides


def _session_used(session: Any, _instance: Any) -> None:
    if transaction := session.get_transaction():
        _use(transaction)
