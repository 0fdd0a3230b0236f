"""Reading a site's state in the test's own process, which is far quicker than running a command."""

import pytest

from watchbill.core.ledger import Filter
from watchbill.core.operations import failures
from watchbill.core.operations.ordering import live

only_celery = pytest.mark.parametrize("framework", ["celery"])
only_rq = pytest.mark.parametrize("framework", ["rq"])


def failed(site):
    return list(failures.matching(site.project(), Filter()))


def summary(site, queue="q"):
    return site.project().ledger("main").summaries([queue])[queue]


def supervisors(site):
    return live(site.project())


def processes(site):
    return sum(state.processes for state in supervisors(site))
