"""What protects the services that jobs call: limits, retry budgets, and the record of slow calls."""

from watchbill.core.ledger import Holds
from watchbill.core.metrics import Metrics
from watchbill.core.operations import failures
from watchbill.core.policies.guards import Guards
from watchbill.dashboard.views.page_context import Page, PageContext


def downstreams(context: PageContext) -> Page:
    project = context.project
    guards = Guards(project.store, project.config)
    holds = [Holds(project.ledger(name)) for name in failures.ledgers(project)]
    limits = []
    for use in guards.downstreams():
        lines = [each.waiting_at(use.gate) for each in holds]
        since = min((since for _, since in lines if since is not None), default=None)
        limits.append((use, sum(count for count, _ in lines), since))
    slow_calls, pager = context.paged(Metrics(project).slow_calls())
    values = {"limits": limits, "budgets": guards.budgets(), "slow_calls": slow_calls, "pager": pager}
    return Page("downstreams.html", values)
