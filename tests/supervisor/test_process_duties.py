"""What `run` owes its host: no zombies, no strays, the release that the link names, and time for shutdown hooks."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from support.looking import failed, only_rq
from support.site import family, gone
from support.waiting import until

from watchbill.core.execution.soft_timeout import signal_alarm
from watchbill.core.supervisor.master.local_socket import LocalServer, Reply, ask_local

only_celery = pytest.mark.parametrize("framework", ["celery"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper, or POSIX timers")

PARENT = """
import os, subprocess, sys, time, jobs

def spawn(tag, seconds, **how):
    jobs.note("child", tag, child=subprocess.Popen(["sleep", "600"], **how).pid)
    time.sleep(seconds)

def children(tag, seconds):
    spawn(f"{tag} plain", 0)
    spawn(f"{tag} group", 0, process_group=0)
    subprocess.run("sleep 0.1 &", shell=True)  # an orphan, which someone must reap
    spawn(f"{tag} session", seconds, start_new_session=True)

def leaves(tag, call):
    getattr(os, call)()
    jobs.in_c(tag, 600)

if site := sys.modules.get("celery_site"):
    site.app.task(children)
"""


def children(site, tag):
    until(lambda: len(site.events("child", tag)) == 3)
    return {row["tag"].split()[1]: row["child"] for row in site.events("child", tag)}


def running(pids):
    """Zombies count, as they exist until they are reaped."""
    return {name for name, pid in pids.items() if psutil.pid_exists(pid)}


@linux
def test_a_jobs_children_end_with_its_worker_and_a_daemon_with_the_run(site):
    site.add_module("parent", PARENT)
    site.configure(max_processes=1, max_jobs=1, timeout=2)
    run = site.start()
    site.send("parent.children", "done", 0)
    daemon = children(site, "done")
    until(lambda: running(daemon) == {"session"})
    # A pool takes a daemon that began within 50 ms of a failed job's start for that job's own.
    until(lambda: time.time() - site.events("child", "done session")[0]["at"] > 0.2)
    site.send("parent.children", "late", 600)
    late = children(site, "late")
    until(lambda: not running(late))
    site.send("parent.children", "crashed", 600)
    crashed = children(site, "crashed")
    os.kill(site.events("child", "crashed")[0]["pid"], signal.SIGKILL)
    until(lambda: not running(crashed))
    until(lambda: not any(map(gone, family(run))))
    survivor = psutil.Process(daemon["session"])
    assert not gone(survivor)
    run.terminate()
    assert run.wait() == 0
    until(lambda: gone(survivor))


@linux
@only_rq
def test_a_job_that_leaves_its_group_still_dies_and_pid_1_reaps_everything(site):
    from rq.command import send_stop_job_command

    site.add_module("parent", PARENT)
    site.configure(min_processes=3, max_processes=3, timeout_grace=0)
    as_pid_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    # Where namespaces are forbidden, orphans still come to the master, as the nearest subreaper.
    allowed = subprocess.run([*as_pid_1, "true"], capture_output=True).returncode == 0
    run = site.spawn(*(as_pid_1 if allowed else []), "watchbill", "run")
    stopped = [site.send("parent.leaves", call, call) for call in ("setpgrp", "setsid")]
    site.send("parent.leaves", "timed out", "setsid", timeout=2)
    until(lambda: len(site.tags("start")) == 3)

    def jobs():
        return [each for each in family(run) if gone(each) or "running" in " ".join(each.cmdline())]

    for id in stopped:
        until(lambda id=id: send_stop_job_command(site.redis, id) or gone_from_started(site, id), step=0.5)
    until(lambda: "timeout" in [job.reason for job in failed(site)])
    until(lambda: not jobs())

    [pool] = [each for each in family(run) if "pool: pool" in " ".join(each.cmdline())]
    orphans = pool.children()
    pool.kill()
    until(lambda: not any(each.is_running() for each in orphans))


def gone_from_started(site, id):
    time.sleep(0.2)
    return site.queue().fetch_job(id).get_status() != "started"


RELEASE = """
import os, sys, jobs

def which(tag):
    jobs.note("end", tag, release={release!r}, folder=os.getcwd(), python=sys.executable)
"""


@only_rq
@pytest.mark.parametrize("shell", [True, False])
def test_reload_follows_a_release_link_and_alive_still_answers(site, shell):
    site.configure(max_processes=1)
    current, config = site.folder / "current", site.folder / "watchbill.toml"
    for name in ("one", "two"):
        release = site.folder / "releases" / name
        release.mkdir(parents=True)
        (release / "shop.py").write_text(RELEASE.format(release=name))
        (release / "watchbill.toml").write_text(config.read_text().replace("supervisors.pool", f"supervisors.{name}"))
        (release / "venv").symlink_to(sys.prefix)
    current.symlink_to("releases/one")
    how = {"cwd": current, "env": site.environ() | ({"PWD": str(current)} if shell else {})}

    def watchbill(*words):
        return subprocess.run(["watchbill", *words], capture_output=True, text=True, **how)

    # As a console script's first line names it.
    python = site.folder / "releases/one/venv/bin/python"
    with (site.folder / "0.log").open("w") as log:
        run = subprocess.Popen([python, "-m", "watchbill", "run"], stdout=log, stderr=log, **how)
    site.processes.append(run)
    until(lambda: "Watchbill is running: one" in site.log(run))
    current.unlink()
    current.symlink_to("releases/two")
    assert watchbill("reload").returncode == 0
    assert "Reloaded: two" in site.log(run)
    until(lambda: not any("watchbill: one" in " ".join(each.cmdline()) for each in family(run) if not gone(each)))
    site.send("shop.which", "job")
    [job] = until(lambda: site.events("end"))
    two = site.folder / "releases/two"
    assert (job["release"], job["folder"], job["python"]) == ("two", str(two), str(two / "venv/bin/python"))
    assert watchbill("alive").returncode == 0


@only_celery
def test_a_command_exits_though_the_application_started_a_thread(site):
    site.add_module("poller", "import threading\nthreading.Thread(target=threading.Event().wait).start()")
    site.configure(max_processes=1)
    assert "queues" in site.ask("status")
    assert site.run("watchbill", "explain", "--connection", "nothing").returncode == 2


SLOW_HOOK = """
import jobs
from celery import signals

@signals.worker_process_shutdown.connect
def flush(**_):
    jobs.gated("hook")
"""


@only_celery
def test_a_shutdown_hook_gets_the_time_that_it_needs(site):
    site.add_module("hooks", SLOW_HOOK)
    site.add_module("hasty", "from watchbill.core.supervisor.pool import workers\nworkers.EXIT_LIMIT = 1")
    site.configure(max_processes=1)
    run = site.start()
    run.terminate()
    until(lambda: site.tags("start"))
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(2.5)
    site.raise_flag("go")
    assert (run.wait(), site.tags("end")) == (0, ["hook"])


@linux
def test_a_soft_limit_holds_whatever_the_job_does_with_alarms():
    def job():
        before = signal.signal(signal.SIGALRM, signal.SIG_IGN)
        try:
            signal.alarm(30)
            signal.alarm(0)
            time.sleep(30)
        finally:
            signal.signal(signal.SIGALRM, before)

    with pytest.raises(TimeoutError), signal_alarm(0.05, TimeoutError):
        job()
    with pytest.raises(TimeoutError), signal_alarm(0.05, TimeoutError), signal_alarm(20, KeyError):
        job()
    with signal_alarm(0.05, TimeoutError):
        pass
    time.sleep(0.1)  # one that was left does not ring


def test_a_run_is_found_while_another_on_its_host_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp())
    ours, other = (LocalServer(tmp_path / name, lambda _: Reply(pid=1), dict) for name in ("ours", "other"))
    scandir = os.scandir

    def end_the_other_first(folder):
        if Path(folder) == other._path.parent:
            other.close()
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", end_the_other_first)
    try:
        assert (ask_local(tmp_path / "ours", None, 5), other._path.exists()) == ([Reply(pid=1)], False)
    finally:
        ours.close()
        Path(tempfile.gettempdir()).rmdir()
