import json
import time

import pytest
from rich.console import Console
from support.waiting import until

from watchbill.alerts.overview import overview
from watchbill.cli.status_view import fitted

rq_only = pytest.mark.parametrize("framework", ["rq"])


def test_the_table_fits_80_columns_and_names_stay_text(watcher):
    name = "[bold]\x1b[2J" + "long" * 20
    watcher.send(queue=name)
    watcher.send(2)
    watcher.site.configure("[waits]\nq = 0.01")
    watcher.site.env["COLUMNS"] = "80"
    watcher.rows()
    shown = watcher.site.run("watchbill", "status")
    assert shown.returncode == 0, shown.stderr
    assert max(map(len, shown.stdout.splitlines())) <= 80
    assert "\x1b" not in shown.stdout
    for expected in ("[bold]\\x1b[2J", "long_wait, main/q", "Diagnosis: no_workers", "Runtime"):
        assert expected in shown.stdout


def test_watching_prints_a_json_line_for_each_sample(watcher):
    site = watcher.site
    watcher.send_stamped(time.time() - 5)
    process = site.spawn("watchbill", "status", "--watch", "--json")
    until(lambda: site.log(process).count("\n") >= 2)
    first, second = (
        {row["queue"]: row for row in json.loads(line)["queues"]} for line in site.log(process).split("\n")[:2]
    )
    assert 5 <= first["q"]["wait_s"] < second["q"]["wait_s"]


@rq_only
def test_rules_are_shown_without_the_operators_secrets(watcher):
    watcher.send(2)
    watcher.site.configure("""
        [alerts.slack]
        webhook_url = "${UNSET_HOOK}"
        [dashboard]
        password = "${UNSET_PASSWORD}"
        [[alerts.rules]]
        name = "deep"
        when = "depth > 1"
    """)
    assert [(alert["kind"], alert["queue"]) for alert in watcher.site.ask("status")["alerts"]] == [("rule", "q")]


@rq_only
def test_many_alerts_leave_room_for_the_queues_in_a_live_view(watcher):
    for number in range(12):
        watcher.send_stamped(time.time() - 600, queue=f"q{number}")
    screen = Console(width=80, height=24)
    lines = screen.render_lines(fitted(overview(watcher.project), screen))
    shown = "".join(part.text for line in lines[:24] for part in line)
    assert all(expected in shown for expected in ("12 alerts", "no_workers", "Runtime", "q9"))
