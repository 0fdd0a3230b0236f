"""RQ's own workers are the oracle for `watchbill run`. The application is in rq_app."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import rq
from parity.harness import Difference, compare
from support.looking import failed

CRASH_CALLBACKS = "A job whose process dies for the last time gets its failure callback and exception handlers"
LOST_JOB_PROCESS = "A dead or stopped job's hooks run in a process forked for them"
CRASH_IS_KEPT = "A crashed job outlasts its failure_ttl"
OWN_ERROR = "A job's own error is recorded even if a handler raises or the text cannot be encoded"
ALARM = "A job cannot cancel its timeout with alarm(0)"

HOOKS = ("on_failure", "handler")
CRASHES = ("killed", "killed-once", "exits-hard")
SETTINGS = """
import os
SECRET_KEY, INSTALLED_APPS = "x", ["django_rq"]
RQ_QUEUES = {"q": {"URL": os.environ["SITE_REDIS_URL"], "DEFAULT_TIMEOUT": 77, "DEFAULT_RESULT_TTL": 1234}}
RQ_EXCEPTION_HANDLERS = ["handlers.note"]
"""

needs_rq_3 = pytest.mark.skipif(
    rq.VERSION.startswith("2."), reason="RQ 2.0's worker dies of a stop, and its scheduler ignores the job class"
)


def play(side, groups, *, flags=(), connection=None, command=None, **supervisor):
    site = side.site
    shutil.copytree(Path(__file__).parent / "rq_app", site.folder, dirs_exist_ok=True)
    site.configure(
        connection={"preload": [], "exception_handlers": ["handlers.note"], **(connection or {})},
        max_processes=1,
        **supervisor,
    )
    stock = ("rq", "worker", "q", "-u", site.url, "--exception-handler", "handlers.note")
    side.start(*(command or stock), "--with-scheduler", *flags)
    answer = site.run("python", "produce.py", *groups)
    assert answer.returncode == 0, answer.stderr
    for case, aspects in json.loads(answer.stdout).items():
        side.see(case, **aspects)
    side.see_log("first", r"q: (cases\.returns|Job OK).*\(first\)")
    side.see_log("raises", r"raises\]?: (exception raised while executing) .*\n(Traceback)")
    if not side.stock:
        assert "hunter2" not in site.log(side.worker)


def crashed(case):
    return Difference(CRASH_CALLBACKS, case, "hooks", [f"{hook} AbandonedJobError in other" for hook in HOOKS])


@needs_rq_3
def test_a_fork_for_each_job(tmp_path):
    listed = {}

    def forking(side):
        groups = ["basics", "endings", "crash", "process_deaths"]
        play(side, groups, flags=["--results-ttl", "700"], worker_args=["--results-ttl", "700"])
        if not side.stock:
            listed.update({job.id: (job.job, job.reason, job.exception) for job in failed(side.site)})

    differences = [
        *(crashed(case) for case in CRASHES),
        *(Difference(CRASH_IS_KEPT, case, "expiry", -1) for case in CRASHES),
        Difference(OWN_ERROR, "handler-raises", "results", [["FAILED", "ValueError: no", "None"]]),
        Difference(OWN_ERROR, "surrogate", "results", [["FAILED", "a note", "None"]]),
        Difference(ALARM, "cancels-the-alarm", "hooks", [f"{each} JobTimeoutException in job" for each in HOOKS]),
        Difference(ALARM, "cancels-the-alarm", "status", "failed"),
        Difference(ALARM, "cancels-the-alarm", "registries", ["failed"]),
        Difference(ALARM, "cancels-the-alarm", "expiry", 315360),
        Difference(ALARM, "cancels-the-alarm", "results", [["FAILED", "rq.timeouts.JobTimeoutException: T", "None"]]),
        Difference(LOST_JOB_PROCESS, "stopped", "hooks", ["on_stopped in other"]),
    ]
    ours = compare("rq", tmp_path, forking, differences)
    assert [len(ours[case]["runs"]) for case in ("killed-once", "killed", "exits-hard")] == [1, 2, 4]
    assert (ours["tidies-up"]["tidied"], ours["first"]["log"]) == ([True], ["cases.returns", "Job OK"])
    assert listed["class-method"] == ("cases.Report.handle", "error", "ValueError")
    assert listed["method"] == ("cases.Report.send", "error", "ValueError")
    assert listed["surrogate"] == ("cases.odd_error", "error", "OSError")
    assert listed["killed"] == ("cases.dies", "crashed", "WorkerLost")


def test_reused_processes(tmp_path):
    compare(
        "rq",
        tmp_path,
        lambda side: play(side, ["basics", "endings"], flags=["-w", "rq.SimpleWorker"], reuse_processes=True),
    )


@needs_rq_3
@pytest.mark.parametrize("worker", ["Worker", "SimpleWorker"])
def test_the_applications_own_classes(tmp_path, worker):
    named = {"worker_class": f"classes.{worker}", "job_class": "classes.Job", "queue_class": "classes.Queue"}
    flags = [word for key, name in named.items() for word in (f"--{key.replace('_', '-')}", name)]
    groups = ["classes", "basics", "turned_away"]

    def customised(side):
        play(side, groups, flags=flags, connection=named)
        if not side.stock:  # commands find the jobs too
            assert [job["id"] for job in side.site.ask("failed", "list")] == ["raises"]

    ours = compare("rq", tmp_path, customised)
    assert (len(ours["first"]["runs"]), ours["first"]["own pipeline"]) == (1, [[1]])


@pytest.mark.skipif(not find_spec("django_rq"), reason="django-rq is not installed")
def test_django_rq(tmp_path):
    def managed(side):
        (side.site.folder / "settings.py").write_text(SETTINGS)
        side.site.env["DJANGO_SETTINGS_MODULE"] = "settings"
        connection = {"url": "", "exception_handlers": []}
        play(side, ["django", "basics"], command=["django-admin", "rqworker", "q"], connection=connection)

    compare("rq", tmp_path, managed)
