"""The ACL rule in docs/how-to/production.md is enough."""

import re
from pathlib import Path

from support.waiting import until
from support.web import serving

DOCS = Path(__file__).parents[2] / "docs" / "how-to" / "production.md"


def test_the_documented_user_can_run_fail_watch_and_retry_jobs(site):
    site.redis.execute_command(*re.search(r"^ACL SETUSER .*", DOCS.read_text(), re.MULTILINE)[0].split())
    site.url = site.url.replace("//", "//watchbill:PASSWORD@")
    site.configure(max_processes=1)
    site.start()
    id = site.send("flaky", "a")
    with serving(site.project()) as web:
        until(lambda: id in web.get("/failed").text)
        site.raise_flag("fixed")
        web.post("/actions/retry", data={"id": id})
        until(lambda: site.tags("end"))
        assert {web.get(path).status_code for path in ["/", "/queues/main/q", "/jobs", "/metrics"]} == {200}
    assert site.redis.acl_log() == []
