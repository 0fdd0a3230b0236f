"""What protects the services that jobs call: limits, retry budgets, and the record of slow calls."""

from watchbill.core.ledger import Holds
from watchbill.core.metrics import Metrics
from watchbill.core.operations import failures
from watchbill.core.policies.guards import Guards
from watchbill.core.policies.limits import DownstreamUse
from watchbill.dashboard.views.page_context import Page, PageContext

MOST_GATES = 500


def _gates(holds: Holds, use: DownstreamUse) -> list[str]:
    """With `per`, those of the values that are next to be looked at."""
    if not use.per:
        return [use.gate]
    found = (gate for gate, _ in holds.gates(MOST_GATES))
    return [gate for gate in found if gate.startswith("downstream/") and gate.partition(":")[2] == use.name]


def downstreams(context: PageContext) -> Page:
    project = context.project
    guards = Guards(project.store, project.config)
    holds = [Holds(project.ledger(name)) for name in failures.ledgers(project)]
    limits = []
    for use in guards.downstreams():
        lines = [each.waiting_at(gate) for each in holds for gate in _gates(each, use)]
        since = min((since for _, since in lines if since is not None), default=None)
        limits.append((use, sum(count for count, _ in lines), since))
    slow_calls, pager = context.paged(Metrics(project).slow_calls())
    values = {"limits": limits, "budgets": guards.budgets(), "slow_calls": slow_calls, "pager": pager}
    return Page("downstreams.html", values)
