"""Whoever reads the log can stall or leave, and the work goes on."""

import contextlib
import os
import re
import subprocess
import threading

import pytest
from support.alerting import settings
from support.fake_slack import FakeSlack
from support.processes import processes_of, title
from support.site import gone
from support.waiting import until

NOISY = """
import logging, os, sys, jobs

def talk(tag, lines):
    for _ in range(lines):
        os.write(1, b"chatter %s\\n" % (b"." * 1000))
    print(f"printed {tag}")
    logging.getLogger("shop").error("logged %s", tag)
    jobs.note("end", tag)

if site := sys.modules.get("celery_site"):
    site.app.task(talk)
"""


def start(site, command="exec watchbill run", **streams):
    run = subprocess.Popen(["sh", "-c", command], env=site.environ(), cwd=site.folder, **streams)
    (site.folder / f"{len(site.processes)}.log").touch()
    site.processes.append(run)
    return run


def test_jobs_and_leases_go_on_behind_a_full_pipe_and_every_line_is_passed_on_or_counted(fleet, site):
    site.add_module("noisy", NOISY)
    fleet.configure()
    run = start(site, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    site.send("noisy.talk", "flood", 6000)
    until(lambda: site.tags("end"))
    site.send("crash", "crash")  # which the pool itself logs
    until(fleet.failed)
    fleet.serves()
    assert site.ask("alive")["dropped_log_lines"] > 1000

    lines = []
    reader = threading.Thread(target=lambda: lines.extend(run.stdout), daemon=True)
    reader.start()
    [notice] = until(lambda: [line for line in lines if b"were dropped" in line])
    site.send("noisy.talk", "after", 0)
    until(lambda: site.tags("end", "after"))
    run.terminate()
    assert run.wait() == 0
    reader.join()
    run.stdout.close()
    dropped, kept = int(re.search(rb"(\d+) log lines", notice)[1]), sum(b"chatter" in line for line in lines)
    assert 6000 <= dropped + kept < 6200
    text = b"".join(lines)
    assert b"printed after" in text
    assert b"logged after" in text
    assert b"Watchbill has stopped" in lines[-1]


@pytest.mark.parametrize("framework", ["rq"])
def test_a_job_can_print_after_the_reader_the_relay_or_the_master_has_gone(fleet, site):
    site.add_module("noisy", NOISY)
    fleet.configure()
    run = start(site, "exec watchbill run 2>&- <&-", stdout=subprocess.PIPE)
    run.stdout.close()
    site.send("noisy.talk", "no reader", 200)
    until(lambda: site.tags("end"))
    [buffer] = [each for each in processes_of(site) if title(each) == "watchbill: log buffer"]
    buffer.kill()
    until(lambda: gone(buffer))
    site.send("noisy.talk", "no buffer", 200)
    until(lambda: site.tags("end", "no buffer"))
    run.terminate()
    assert run.wait() == 0

    site.add_module("late", "import jobs, noisy\ndef talk(tag):\n    jobs.gated(tag)\n    noisy.talk('no master', 200)")
    run = start(site, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    fleet.running("late.talk", "waiting")
    run.kill()
    run.wait()
    site.raise_flag("go")
    until(lambda: site.tags("end", "no master"))
    until(lambda: not processes_of(site))  # the buffer too, though nobody reads what it holds
    run.stdout.close()


@pytest.mark.parametrize("framework", ["celery"])
def test_jobs_succeed_with_standard_output_closed(fleet, site):
    site.add_module("noisy", NOISY)
    fleet.configure()
    start(site, "exec watchbill run >&- 2>&-")
    site.send_many("noisy.talk", [(f"job{n}", 3) for n in range(20)])
    until(lambda: len(site.tags("end")) == 20)
    fleet.settle()
    assert fleet.failed() == []


@pytest.mark.parametrize("framework", ["rq"])
def test_watch_sends_its_alert_and_stops_behind_a_full_pipe(site):
    unread, log = os.pipe()
    os.set_blocking(log, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(log, b"\n")
    os.set_blocking(log, True)
    with FakeSlack() as slack:
        site.configure(settings(slack))
        site.send("quick", "late")
        watch = start(site, "exec watchbill watch", stdout=log, stderr=log)
        until(lambda: slack.posts)
        watch.terminate()
        assert watch.wait() == 0
    os.close(unread)
    os.close(log)
