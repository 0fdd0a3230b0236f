"""One checker's standing in the fleet: whether it leads, and whether it is the one to say that the store is away."""

import math
import time
from contextlib import suppress

from redis import RedisError

from watchbill.alerts.election import Election, Post
from watchbill.alerts.mutes import Mute
from watchbill.alerts.outage import Outage
from watchbill.alerts.words import error_line
from watchbill.core.store import Store

# Seconds of outage before each speaks. None has never got a write through, so it cannot count on there being a leader.
_SPEAKS_AFTER = {None: 0, Post.LEADER: 0, Post.DEPUTY: 30, Post.NONE: math.inf}


class Standing:
    def __init__(self, store: Store, outage: Outage) -> None:
        self.check_error: str | None = None  # the store can fail a check and still hold an election
        self.mutes: list[Mute] = []  # as last read
        # A client of its own with a short timeout, so that a Redis that hangs is noticed soon.
        self._election = Election(Store(store.endpoint, store.namespace, timeout=2))
        self._outage = outage
        self._post: Post | None = None
        self._down_since: float | None = None
        self._owes_all_clear = False

    @property
    def leads(self) -> bool:
        return self._post is Post.LEADER

    @property
    def store_works(self) -> bool:
        return self._down_since is None

    def renew(self, *, fit: bool) -> bool:
        """Keep or seek a post; in an outage, posts stay as they were. True if there is news about the store."""
        try:
            if not fit:
                self._election.resign()
            self._post = self._election.stand() if fit else Post.NONE
        except RedisError as error:
            return self._store_fails(error_line(error))
        if not self.leads:
            self.check_error = None
        return self._store_fails(self.check_error) if self.check_error else self._store_answers()

    def resign(self) -> None:
        with suppress(RedisError):  # The post lapses by itself.
            self._election.resign()

    def _store_fails(self, error: str) -> bool:
        now = time.monotonic()
        self._down_since = self._down_since or now
        if now - self._down_since < _SPEAKS_AFTER[self._post]:
            return False
        self._owes_all_clear = True
        return self._outage.observe(error, self.mutes)

    def _store_answers(self) -> bool:
        self._down_since = None
        self._owes_all_clear = self._owes_all_clear and not self._outage.book.blank
        return (self.leads or self._owes_all_clear) and self._outage.observe(None, self.mutes)
