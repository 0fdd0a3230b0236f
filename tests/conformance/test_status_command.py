import json
import time

from support.waiting import until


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
    for expected in ("[bold]\\x1b[2J", "long_wait, main/q", "Cause: no_workers", "Runtime"):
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
