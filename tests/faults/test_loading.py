"""RQ jobs whose module exits, dies or hangs as it is imported."""

import pytest
from support.looking import only_rq
from support.waiting import until

pytestmark = only_rq


@pytest.mark.parametrize(
    ("source", "timeout", "reason", "exception"),
    [
        ("raise SystemExit('API_KEY is not set')", 600, "error", "SystemExit"),
        ("import os; os._exit(1)", 600, "crashed", "WorkerLost"),
        ("import time; time.sleep(600)", 1, "timeout", "JobTimeoutException"),
    ],
)
def test_the_job_is_listed_and_the_queue_goes_on(fleet, site, source, timeout, reason, exception):
    (site.folder / "broken.py").write_text(source)
    fleet.configure(processes=1, lease=60)
    fleet.start()
    id = site.send("broken.job", timeout=timeout)
    fleet.serves()
    assert [(job.id, job.reason, job.exception) for job in until(fleet.failed)] == [(id, reason, exception)]
    assert site.queue().fetch_job(id).is_failed
