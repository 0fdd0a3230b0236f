"""Reading entries and tables, and refusing bad ones by name."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from celery import Celery
from celery.beat import ScheduleEntry
from celery.schedules import crontab, schedule

from watchbill.adapters.celery.messages import describe
from watchbill.adapters.celery.schedules.app_source import AppSource
from watchbill.adapters.celery.schedules.timing import Timing
from watchbill.adapters.rq.queues.messages import RQMessages
from watchbill.adapters.rq.schedules.entries import call
from watchbill.adapters.rq.schedules.published import Published
from watchbill.adapters.schedules import cron_lines
from watchbill.adapters.schedules.duties import look_once, open_entries
from watchbill.adapters.schedules.report import report
from watchbill.adapters.schedules.tables import WithTables
from watchbill.core.config import load_config
from watchbill.core.errors import ConfigError
from watchbill.core.job import JobRun
from watchbill.core.metrics import Recorder
from watchbill.core.schedules.duty import Part
from watchbill.core.waits import read_status

only_celery = pytest.mark.parametrize("framework", ["celery"])
only_rq = pytest.mark.parametrize("framework", ["rq"])
NOON = datetime(2027, 3, 5, 12, tzinfo=UTC).timestamp()  # a Friday
CALLS = [((), {}), ((1, (2,)), {"b": "é'" * 900, "a": {"x": [None, 1.5]}})]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('cron = "61 3 * * *"', "schedules.nightly.cron: '61 3 * * *' is not a cron line"),
        ('cron = "0 0 3 * * *"', "is not a cron line"),
        ('cron = "R 3 * * *"', "is not a cron line"),
        ('cron = "*/0 * * * *"', "is not a cron line"),
        ('cron = "0 0 31 2 *"', "a date that never comes"),
        ('cron = "@daily"\ntimezone = "Europe/Berln"', "schedules.nightly.timezone: 'Europe/Berln' is not a time zone"),
        ('cron = "@daily"\nevery = "1d"', "has both cron and every"),
        ('timezone = "UTC"', "timezone is for cron"),
        ("every = 0", "schedules.nightly.every"),
        ('connection = "mian"', "Did you mean main?"),
        ("[connections.b]\nadapter = 'rq'\nurl = 'redis://h'\nscheduler = true", "scheduler = true needs cron"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, keys, said):
    text = f'[connections.main]\nadapter = "rq"\nurl = "redis://h"\n[schedules.nightly]\njob = "a.b"\n{keys}'
    (tmp_path / "watchbill.toml").write_text(text)
    with pytest.raises(ConfigError) as refusal:
        load_config(tmp_path / "watchbill.toml")
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "days"),
    [("0 12 * * 0", 2), ("0 12 * * 7", 2), ("0 12 * * mon-fri", 3), ("0 12 6 * 1", 1), ("0 12 * * *", 1)],
)
def test_a_cron_line_means_what_it_does_in_a_crontab(line, days):
    assert cron_lines.next_after(line, ZoneInfo("UTC"), NOON) == NOON + days * 86400


@pytest.fixture
def app(site):
    site.configure('[schedules.typo]\njob = "shop.tpyo"\nevery = "1h"')
    with site.celery() as made:
        yield made


def source(site, app, sending=True):
    return AppSource(app, site.project(), "main", sending=sending, whole=True)


@only_celery
@pytest.mark.parametrize(("args", "kwargs"), CALLS)
def test_a_celery_entry_knows_its_own_message_and_is_named_without_its_arguments(site, app, args, kwargs):
    app.add_periodic_task(60, app.signature("shop.job", args, kwargs))
    [entry] = source(site, app).read().entries.values()
    [(command, queue, message)] = entry.prepare()
    assert (command, queue, describe(message.encode()).call) == ("LPUSH", "celery", entry.call)
    assert (entry.name[:9], len(entry.name), site.redis.llen("celery")) == ("shop.job#", 17, 0)


@only_rq
@pytest.mark.parametrize(("args", "kwargs"), CALLS)
def test_an_rq_entry_knows_its_own_job(site, args, kwargs):
    job = site.queue().enqueue_call("shop.job", args, kwargs)
    assert RQMessages().describe(b"id", site.redis.hgetall(job.key)).call == call("shop.job", args, kwargs)


class OwnEntry(ScheduleEntry):
    def is_due(self):
        return False, 1


class OwnScheduler:
    Entry = OwnEntry


@only_celery
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"beat_schedule": {"nightly": {"task": "a"}}}, '"nightly" of beat_schedule. It cannot be read: it has no sch'),
        ({"beat_schedule": {"nightly": {"task": "a", "schedule": 0}}}, "longer than 0"),
        ({"beat_schedule": {"nightly": {"task": "a", "schedule": 1, "args": "x"}}}, "must be a list"),
        ({"beat_scheduler": OwnScheduler}, "would not call OwnEntry.is_due"),
        ({"task_always_eager": True}, "task_always_eager"),
        ({"redbeat_redis_url": "redis://127.0.0.1:9"}, "Set beat_scheduler"),
    ],
)
def test_what_cannot_be_sent_is_refused_and_still_does_not_stop_watching(site, app, settings, said):
    app.conf.update(settings)
    with pytest.raises(ConfigError, match=said):
        source(site, app)
    source(site, app, sending=False)


@only_celery
def test_a_table_for_a_task_that_does_not_exist_is_refused(site, app):
    [fault] = WithTables(source(site, app), site.project().config, "main").faults()
    assert fault == (("schedules", "typo", "job"), 'the application has no job "shop.tpyo"')


@only_rq
@pytest.mark.parametrize(
    ("job", "refused"), [("json.dumps", False), ("json.dumsp", True), ("no_such.job", True), ("nightly", True)]
)
def test_a_table_for_a_function_that_does_not_exist_is_refused(site, job, refused):
    site.configure(f'[schedules.nightly]\njob = "{job}"\nevery = "1h"')
    if refused:
        with pytest.raises(ConfigError, match=f'schedules.nightly.job: the application has no job "{job}"'):
            open_entries(site.project(), "main", Part.POOL)
    else:
        assert list(open_entries(site.project(), "main", Part.POOL).read().entries) == ["schedules.nightly"]


@only_rq
def test_a_bad_line_in_a_cron_config_is_refused_by_name(site):
    pytest.importorskip("rq.cron")
    text = 'import json\nfrom rq import cron\ncron.register(json.dumps, "q", cron="61 * * * *")'
    (site.folder / "bad_cron_config.py").write_text(text)
    site.configure(connection={"scheduler": True, "cron": "bad_cron_config.py"})
    with pytest.raises(ConfigError, match=r"cannot send \"json.dumps\" .* '61 \* \* \* \*'"):
        open_entries(site.project(), "main", Part.POOL)


@only_rq
def test_a_table_that_names_no_connection_belongs_where_its_job_runs(site):
    site.configure('[schedules.nightly]\njob = "shop.nightly"\nevery = "1h"')
    project = site.project()
    project.config.connections["other"], project.connections["other"] = (
        project.config.connections["main"],
        project.connections["main"],
    )
    look_once(project)
    recorder = Recorder(project.store, project.config)
    recorder.add(JobRun("other", "q", "shop.nightly", "id", "done", 0, 0))
    recorder.flush()
    look_once(project)
    assert [(row.connection, row.state) for row in report(project, read_status(project)).entries] == [("other", "ok")]


def test_the_applications_own_rule_is_asked_and_not_foreseen():
    class Never(schedule):
        def is_due(self, last_run_at):
            return False, 7

    timing = Timing(Never(timedelta(seconds=1)), Celery(set_as_current=False))
    assert (timing.next_after(NOON), timing.wait(NOON, NOON + 100)) == (None, 7)


def test_a_crontab_that_is_past_its_starting_deadline_is_not_caught_up():
    app = Celery(set_as_current=False)
    app.conf.beat_cron_starting_deadline = 600
    timing = Timing(crontab(0, 13), app)
    assert (timing.wait(NOON, NOON + 3700), timing.wait(NOON, NOON + 7200)) == (0, 23 * 3600)


@only_rq
def test_rq_cron_itself_says_when_a_line_is_due_even_as_it_stops(site):
    cron = pytest.importorskip("rq.cron")
    if not hasattr(cron.CronJob, "set_enqueue_time"):
        pytest.skip("it publishes its entries from RQ 2.7 on")
    scheduler = cron.CronScheduler(site.redis)
    job = scheduler.register(print, "q", ("a",), cron="0 3 * * *")
    scheduler.register_birth()
    published, due = Published(site.redis, "rq"), job.next_enqueue_time
    [entry] = published.read().entries.values()
    assert (entry.job, entry.next_after(due.timestamp() - 60)) == ("builtins.print", due.timestamp())
    job.set_enqueue_time(due)
    scheduler.save()
    scheduler.register_death()
    [entry] = published.read().entries.values()
    assert entry.next_after(due.timestamp()) == job.next_enqueue_time.timestamp() > due.timestamp()
    assert (published.read().origins, published.hosts()) == (frozenset(), set())
