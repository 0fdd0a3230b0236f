"""A framework's own rate limits, which count for one pool, applied as holds."""

from collections.abc import Callable

from watchbill.core.ledger import Claim, Terms


class Pacing:
    def __init__(self, rate_limit: Callable[[str], float | None]) -> None:
        self._rate_limit = rate_limit
        self._started: dict[str, float] = {}
        self._booked: dict[str, float] = {}

    def terms(self, claim: Claim) -> Terms | None:
        """None if the job may start now; else a hold until the next free turn."""
        name, now = claim.info.name, claim.at
        rate = self._rate_limit(name)
        if not rate:
            return None
        started, booked = self._started.get(name, 0), self._booked.get(name, 0)
        # A job that booked its turn may be a little early, since the one before it started a little late.
        if (
            (now - started) * rate >= 0.5
            if claim.held_for == "rate_limit"
            else (now - max(started, booked)) * rate >= 1
        ):
            self._started[name] = now
            return None
        self._booked[name] = max(started, booked) + 1 / rate
        return Terms(claim.info.id, name, "rate_limit", claim.since, due=self._booked[name])
