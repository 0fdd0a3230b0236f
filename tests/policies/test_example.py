import shutil
import sys
from pathlib import Path

import pytest
from support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "subscriptions"


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.slow
def test_renewing_twice_charges_each_subscription_once(site):
    shutil.copytree(EXAMPLE, site.folder, dirs_exist_ok=True)
    site.env["REDIS_URL"] = site.url
    site.start()
    for _ in range(2):
        assert site.run(sys.executable, "renew.py").returncode == 0

    def drained():
        [queue] = site.ask("status")["queues"]
        return not (queue["depth"] or queue["running"] or queue["held"])

    until(drained)
    references = (site.folder / "charges.log").read_text().split()
    assert len(references) == len(set(references))
    assert {int(reference.split(":")[1]) for reference in references} == set(range(1, 16)) - {13}
    assert [job["reason"] for job in site.ask("failed", "list")] == ["error"] * 2
