"""One checker's role in the fleet: whether it leads, and whether it is the one to say that the store is down."""

import math
import time
from contextlib import suppress

from redis import RedisError

from watchbill.alerts.checker.store_outage import Outage
from watchbill.alerts.incidents.mutes import Mute
from watchbill.alerts.incidents.routes import DUTY
from watchbill.alerts.words import error_line
from watchbill.core.fleet.election import Election, Role, leader
from watchbill.core.redis.store import Store
from watchbill.core.status import Status

# Seconds of outage before each role alerts. None is a checker that never got a write through, so it knows no leader.
_ALERTS_AFTER = {None: 0, Role.LEADER: 0, Role.STANDBY: 30, Role.NONE: math.inf}


class Leadership:
    def __init__(self, store: Store, outage: Outage, abilities: set[str]) -> None:
        self.check_error: str | None = None  # the store can fail a check and still hold an election
        self.mutes: list[Mute] = []  # as last read
        self.status: Status | None = None  # the latest sample, while this checker checks
        self.jobs_lost = False  # since the store last failed
        self.checks = False  # it leads, or has a destination that the leader lacks
        # A client of its own with a short timeout, so that a Redis that hangs is noticed soon.
        self._store, self._abilities = Store(store.endpoint, store.namespace, timeout=2), abilities
        self._election = Election(self._store, DUTY, abilities)
        self._outage = outage
        self._role: Role | None = None
        self._down_since: float | None = None
        self._owes_all_clear = False

    @property
    def store_works(self) -> bool:
        return self._down_since is None

    @property
    def leads(self) -> bool:
        return self._role is Role.LEADER

    def renew(self, *, healthy: bool) -> bool:
        """Keep or seek a role; in an outage, roles stay as they were. True if there is news about the store."""
        try:
            if not healthy:
                self._election.resign()
            self._role = self._election.claim() if healthy else Role.NONE
            self.checks = self._role is Role.LEADER or (healthy and self._leader_lacks_ours())
        except RedisError as error:
            return self._store_fails(error_line(error))
        if not self.checks:
            self.check_error = self.status = None
        return self._store_fails(self.check_error) if self.check_error else self._store_answers()

    def resign(self) -> None:
        with suppress(RedisError):  # The role lapses by itself.
            self._election.resign()

    def _leader_lacks_ours(self) -> bool:
        found = leader(self._store, DUTY) if self._abilities else None
        return bool(found and not found.covers(self._abilities))

    def _store_fails(self, error: str) -> bool:
        now = time.monotonic()
        if self._down_since is None:
            self._down_since, self.jobs_lost = now, False
        if not self.checks and now - self._down_since < _ALERTS_AFTER[self._role]:
            return False
        self._owes_all_clear = True
        return self._outage.observe(error, self.mutes, None, checks_again=True, lost=False)

    def _store_answers(self) -> bool:
        self._down_since = None
        self._owes_all_clear = self._owes_all_clear and not self._outage.incidents.blank
        if not (self.checks or self._owes_all_clear):
            return False
        return self._outage.observe(None, self.mutes, self.status, checks_again=True, lost=self.jobs_lost)
