"""A urllib3 Retry, for requests' HTTPAdapter too."""

from typing import Any, Self

from urllib3.util import Retry

from watchbill.core.policies.current import may_retry


class BudgetedRetry(Retry):
    """Takes Retry's arguments. When the budget has no room, it gives up as if its retries were used up."""

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        following = super().increment(*args, **kwargs)
        if following.history[-1].redirect_location or may_retry():
            return following
        return Retry.increment(self.new(total=0), *args, **kwargs)
