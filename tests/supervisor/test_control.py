import os
import signal

import pytest
from support.looking import only_celery, only_rq, processes, supervisors
from support.site import family, gone, signal_all
from support.waiting import until

from watchbill.core.fleet.activity_log import ActivityLog

VERSION = """
    from jobs import note
    def version(tag): note("end", tag, version={!r})
"""


def deploy(site, version):
    register = "    from celery_site import app\n    app.task(version)\n" if site.framework == "celery" else ""
    site.env["PYTHONDONTWRITEBYTECODE"] = "1"
    site.add_module("release", VERSION.format(version) + register)


def version_running(site):
    tag = f"ask{len(site.events('end', 'ask'))}"
    site.send("release.version", tag)
    return until(lambda: site.events("end", tag))[0]["version"]


@pytest.mark.slow
def test_a_pause_outlasts_a_restart_and_spares_other_queues(site):
    site.configure(queues=["q", "other"], max_processes=2)
    first = site.start()
    assert site.ask("pause", "--queue", "q")["paused"] == [{"supervisor": None, "connection": None, "queue": "q"}]
    site.send("quick", "paused")
    assert site.run("watchbill", "terminate", "--wait").returncode == 0
    assert first.poll() == 0

    site.start()
    site.send("quick", "other", queue="other")
    until(lambda: site.tags("end"))
    assert site.tags("start") == ["other"]
    assert site.ask("continue", "q")["paused"] == []
    until(lambda: site.tags("end") == ["other", "paused"])


@only_rq
def test_a_mistyped_name_is_refused(site):
    site.configure(max_processes=1)
    for words in (["pause", "pol"], ["scale", "pol", "2"], ["run", "--supervisor", "pol"]):
        answer = site.run("watchbill", *words)
        assert (answer.returncode, "pool" in answer.stderr) == (2, True)


@only_rq
@pytest.mark.slow
def test_scale_fixes_the_count_on_this_host_or_on_all(site):
    site.configure(max_processes=6)
    site.start()
    site.env["WATCHBILL_HOST"] = "second"
    site.start()
    assert site.ask("scale", "pool", "4") == [{"host": "second", "error": None, "processes": 4, "reason": None}]
    until(lambda: sorted(state.processes for state in supervisors(site)) == [1, 4])
    assert len(site.ask("scale", "pool", "2", "--all")) == 2
    until(lambda: [state.processes for state in supervisors(site)] == [2, 2])


@pytest.mark.slow
def test_reload_serves_new_code_while_old_jobs_finish(site):
    deploy(site, "old")
    site.configure(max_processes=1)
    site.start()
    site.send("gated", "long")
    until(lambda: site.tags("start"))
    deploy(site, "new")
    site.configure(min_processes=2, max_processes=2)

    assert site.run("watchbill", "reload").returncode == 0
    assert version_running(site) == "new"
    site.raise_flag("go")
    until(lambda: [state.processes for state in supervisors(site)] == [2])
    assert site.tags("start", "long") == site.tags("end", "long") == ["long"]


@pytest.mark.slow
def test_a_reload_that_cannot_load_keeps_the_old_workers(site):
    deploy(site, "old")
    site.configure(max_processes=1)
    fleet = site.start()
    site.add_module("release", "raise RuntimeError('half a deploy')")
    answer = site.run("watchbill", "reload")
    assert (answer.returncode, "half a deploy" in answer.stderr) == (1, True)
    assert [entry.action for entry in until(ActivityLog(site.project().store).entries)] == ["reload_failed"]

    assert site.ask("pause")["paused"]
    assert supervisors(site)[0].state == "paused"
    assert site.ask("continue")["paused"] == []

    site.configure(max_procs=1)
    fleet.send_signal(signal.SIGHUP)
    until(lambda: site.log(fleet).count("The reload failed") == 2)
    assert "max_processes" in site.log(fleet)
    assert version_running(site) == "old"


@only_rq
def test_run_reload_follows_file_changes(site):
    deploy(site, "old")
    site.configure(max_processes=1)
    fleet = site.start("--reload")
    deploy(site, "new")
    until(lambda: "Reloaded" in site.log(fleet))
    until(lambda: version_running(site) == "new")


@only_celery
def test_both_frameworks_run_at_once_or_a_subset_does(site):
    extra = f"""
        [connections.reports]
        adapter = "rq"
        url = "{site.url}"
        [supervisors]
        reports = {{ connection = "reports", queues = ["r"] }}
        pool = {{ connection = "main", queues = ["q"] }}
    """
    site.configure(extra)
    site.send("quick", "celery")
    site.queue("r").enqueue("jobs.quick", "rq")
    subset = site.start("--supervisor", "reports")
    until(lambda: site.tags("end"))
    subset.terminate()
    subset.wait()
    assert site.tags("end") == ["rq"]
    site.start()
    site.queue("r").enqueue("jobs.quick", "rq")
    until(lambda: sorted(site.tags("end")) == ["celery", "rq", "rq"])


@only_rq
@pytest.mark.slow
def test_alive_needs_no_redis_and_sees_a_stuck_pool(site):
    site.configure(max_processes=1)
    assert site.run("watchbill", "alive").returncode == 1
    fleet = site.start()
    [pool] = [state.pid for state in supervisors(site)]
    site.server.stop()
    assert site.ask("alive")["alive"]
    os.kill(pool, signal.SIGSTOP)
    until(lambda: site.run("watchbill", "alive").returncode == 1, step=3)
    members = family(fleet)
    signal_all(members, signal.SIGKILL)
    until(lambda: all(map(gone, members)))
    assert site.ask("alive")["pids"] == []


def test_an_application_that_cannot_be_imported_is_one_message(site):
    site.add_module("broken", "import no_such_package")
    site.configure(max_processes=1)
    answer = site.run("watchbill", "run")
    assert answer.returncode == 2
    assert answer.stderr.count("no_such_package") == 1
    assert "Traceback" not in answer.stderr


@only_celery
def test_workers_that_cannot_boot_back_off_and_raise_an_alert(site):
    site.add_module(
        "hooks",
        """
        import os, jobs
        from celery.signals import worker_process_init

        @worker_process_init.connect
        def boot(**_):
            if not jobs.flag("fixed"):
                os._exit(3)
    """,
    )
    site.configure(max_processes=1)
    fleet = site.start()
    site.send("quick", "j")
    until(lambda: "trying again in 2 s" in site.log(fleet))
    assert any("status 3" in alert["message"] for alert in site.ask("status")["alerts"])
    site.raise_flag("fixed")
    until(lambda: site.tags("end") and processes(site) == 1 and supervisors(site)[0].state == "running")
