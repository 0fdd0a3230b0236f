"""A tenacity stop condition."""

from tenacity import RetryCallState
from tenacity.stop import stop_base

from watchbill.core.policies.current import may_retry


class stop_on_budget(stop_base):
    """Stops when the budget has no room.

    Put it last, as in `stop_after_attempt(3) | stop_on_budget()`: each call spends a retry from the budget.
    """

    def __call__(self, retry_state: RetryCallState) -> bool:
        return not may_retry()
