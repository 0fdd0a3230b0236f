import os
import signal

import pytest
from support.looking import failed, summary, supervisors
from support.site import family, gone, signal_all
from support.waiting import until


def stopping(site, fleet):
    until(lambda: "stopping once" in site.log(fleet))


@pytest.mark.parametrize("how", ["the group", "every process"])
def test_a_stop_lets_running_jobs_finish_and_leaves_nothing_behind(site, how):
    site.configure(min_processes=2, max_processes=2)
    fleet = site.start()
    site.send_many("gated", [(f"j{n}",) for n in range(5)])
    until(lambda: len(site.tags("start")) == 2)
    members = family(fleet)
    if how == "the group":
        os.killpg(fleet.pid, signal.SIGINT)
    else:
        signal_all(members, signal.SIGTERM)  # as systemd does by default
    stopping(site, fleet)
    site.raise_flag("go")

    assert fleet.wait() == 0
    assert sorted(site.tags("start")) == sorted(site.tags("end")) == ["j0", "j1"]
    assert (summary(site).listed, summary(site).running, failed(site), supervisors(site)) == (3, 0, [], [])
    until(lambda: all(map(gone, members)))


@pytest.mark.slow
def test_stops_amid_a_stream_of_jobs_lose_and_repeat_none(site):
    site.configure(min_processes=3, max_processes=3)
    tags = [f"j{n}" for n in range(240)]
    site.send_many("sleep", [(tag, 0.03) for tag in tags])
    for done in (10, 60, 240):
        fleet = site.spawn("watchbill", "run")
        until(lambda done=done: len(site.tags("end")) >= done)
        fleet.terminate()
        assert fleet.wait() == 0
    assert sorted(site.tags("start")) == sorted(tags)


def test_past_the_grace_a_job_is_interrupted_without_counting_as_a_crash(site):
    site.configure('[jobs."jobs.gated"]\nmax_crashes = 1', min_processes=2, max_processes=2, shutdown_grace=0.2)
    fleet = site.start()
    site.send("gated", "repeatable")
    once = site.send("sleep", "once", 600)
    until(lambda: len(site.tags("start")) == 2)
    fleet.terminate()
    assert fleet.wait() == 0
    assert [(job.id, job.reason, job.exception) for job in failed(site)] == [(once, "crashed", "Interrupted")]

    site.raise_flag("go")
    site.start()
    until(lambda: site.tags("end") == ["repeatable"])
    assert site.tags("start", "once") == ["once"]


def test_sigquit_does_not_wait_for_jobs(site):
    site.configure(max_processes=1)
    fleet = site.start()
    site.send("gated", "j")
    until(lambda: site.tags("start"))
    fleet.send_signal(signal.SIGQUIT)
    assert fleet.wait() == 0
    assert [job.exception for job in failed(site)] == ["Interrupted"]


def test_an_idle_fleet_stops_while_redis_is_down(site):
    site.configure(max_processes=1)
    fleet = site.start()
    members = family(fleet)
    site.server.stop()
    fleet.terminate()
    assert fleet.wait() == 0
    until(lambda: all(map(gone, members)))
