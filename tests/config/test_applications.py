"""Loading users' applications, each in an interpreter of its own. No Redis is needed: nothing connects."""

import pytest

CELERY = '[connections.main]\nadapter = "celery"\napp = "shop.celery:app"\n'
RQ = '[connections.main]\nadapter = "rq"\n'
APP = 'from celery import Celery\napp = Celery("shop", broker="redis://broker:7000/2")\n'


def test_the_broker_is_read_from_an_app_whose_task_modules_fail(folder):
    settings = """
from kombu import Queue
from kombu.common import Broadcast
app.conf.update(
    imports=["shop.tasks"],
    task_default_queue="usual",
    task_queues=[Queue("listed"), Broadcast("everyone")],
    task_routes=[{"a.*": {"queue": "routed"}, "b": "short"}, [("c", {"queue": "paired"})], print],
    broker_transport_options={"global_keyprefix": "p:", "sep": ":", "priority_steps": [0, 1], "unacked_key": "u"},
)
@app.task(queue="own")
def own(): ...
"""
    folder.write({"watchbill.toml": CELERY, "src/shop/celery.py": APP + settings, "src/shop/tasks.py": "1 / 0"})
    seen = folder.evaluate("[str(b.endpoint), b.lists('q'), b.unacked_key, b.queues]", "b = broker()")
    queues = ["usual", "listed", "routed", "short", "paired", "own"]
    assert seen == ["broker:7000/2", ["p:q", "p:q:1"], "u", queues]
    assert "tasks.py, line 1" in folder.evaluate("celery_application.load_app(config, 'main')")


def test_task_modules_are_imported_when_one_may_ack_late(folder):
    tasks = "from shop.celery import app\n@app.task(acks_late=True)\ndef late(): ...\n@app.task\ndef early(): ..."
    found = APP + "app.autodiscover_tasks(['shop'])"
    folder.write({"watchbill.toml": CELERY, "shop/celery.py": found, "shop/tasks.py": tasks})
    assert folder.evaluate("list(broker().acks_otherwise)") == ["shop.tasks.late"]


def test_a_url_needs_no_import(folder):
    layout = 'key_prefix = "p:"\nsep = "|"\npriority_steps = [0, 5]\nqueues = ["q"]\n'
    watched = f'[connections.c]\nadapter = "celery"\nurl = "redis://a"\n{layout}'
    folder.write({"watchbill.toml": f'{RQ}url = "redis://a"\npreload = ["absent"]\n{watched}'})
    folder.django("1 / 0")
    seen = folder.evaluate(
        "[broker().lists('q'), broker('c').lists('q'), sorted({'celery', 'kombu', 'rq', 'django'} & {*sys.modules})]"
    )
    assert seen == [["rq:queue:q"], ["p:q", "p:q|5"], []]


def test_the_table_wins_over_the_app(folder):
    folder.write({"watchbill.toml": CELERY + 'url = "redis://other:1/4"\nkey_prefix = "x:"', "shop/celery.py": APP})
    loaded = "loaded = celery_application.transport_of(celery_application.load_app(config, 'main'))"
    seen = folder.evaluate("[(str(b.endpoint), b.key_prefix) for b in (broker(), loaded)]", loaded)
    assert seen == [["other:1/4", "x:"]] * 2


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("a = 1\nurl = 'redis://:hunter2@a' +", "SyntaxError: invalid syntax (FILE, line 2)"),
        ("import sys\nsys.exit(3)", "SystemExit: 3 (FILE, line 2)"),
        ("import os\nos.environ['BROKER']", "KeyError: 'BROKER' (FILE, line 2)"),
        ("import absent", "No module named 'absent' (FILE, line 1)"),
        ("raise BaseException('no\\nredis://:hunter2@a')", "no redis://***@a (FILE, line 1)"),
        ("app = 5", "is a int, not a Celery app"),
        ("def app(): pass", 'write "shop.celery:app()"'),
        ("", "has no attribute 'app'"),
        ("from celery import Celery\napp = Celery(broker='sqs://')", "SQS"),
    ],
)
def test_an_app_that_fails_is_one_line(folder, source, said):
    folder.write({"watchbill.toml": CELERY, "shop/celery.py": source})
    message = folder.evaluate("broker()")
    assert said.replace("FILE", str(folder.path / "shop/celery.py")) in message
    assert "hunter2" not in message
    assert "\n" not in message


@pytest.mark.parametrize(("app_default", "host"), [("", "develop"), ("shop.live", "live")])
def test_manage_py_gives_celery_its_settings_unless_the_app_has_its_own(folder, app_default, host):
    folder.django('CELERY_BROKER_URL = "redis://develop"')
    own = f'import os; os.environ.setdefault("DJANGO_SETTINGS_MODULE", "{app_default}")\n' * bool(app_default)
    source = (
        'from celery import Celery\napp = Celery()\napp.config_from_object("django.conf:settings", "", True, "CELERY")'
    )
    live = 'CELERY_BROKER_URL = "redis://live"'
    folder.write({"watchbill.toml": CELERY, "shop/celery.py": own + source, "shop/live.py": live})
    assert folder.evaluate("broker().endpoint") == f"{host}:6379/0"


def test_the_configs_settings_module_beats_the_environments_which_beats_manage_py(folder):
    folder.django('RQ_QUEUES = {"manage": {"URL": "redis://a"}}')
    folder.write({f"shop/{name}.py": f'RQ_QUEUES = {{"{name}": {{"URL": "redis://a"}}}}' for name in ("env", "key")})
    folder.write({"watchbill.toml": RQ})
    folder.env["DJANGO_SETTINGS_MODULE"] = "shop.env"
    assert folder.evaluate("broker().queues") == ["env"]
    folder.write({"watchbill.toml": RQ + 'django_settings = "shop.key"'})
    assert folder.evaluate("broker().queues") == ["key"]


def test_django_rq_gives_its_classes(folder):
    folder.django("""
        INSTALLED_APPS = ["django_rq"]
        RQ_QUEUES = {"q": {"URL": "redis://a", "SERIALIZER": "rq.serializers.JSONSerializer", "DEFAULT_TIMEOUT": 7}}
        RQ = {"JOB_CLASS": "own.J", "QUEUE_CLASS": "own.Q", "WORKER_CLASS": "own.W", "DEFAULT_RESULT_TTL": 9}
        RQ_EXCEPTION_HANDLERS = ["own.handle"]
    """)
    own = "import rq\nclass J(rq.job.Job): ...\nclass Q(rq.Queue): ...\nclass W(rq.Worker): ...\ndef handle(): ..."
    folder.write({"watchbill.toml": RQ, "own.py": own})
    seen = folder.evaluate(
        "[[c.__name__ for c in (type(q), q.job_class, q.serializer, a.worker_class, *a.exception_handlers)], "
        "q._default_timeout, a.default_result_ttl]",
        "a = rq_application.load_app(config, 'main'); q = a.make_queue('q', broker().endpoint.connect())",
    )
    assert seen == [["Q", "J", "JSONSerializer", "W", "handle"], 7, 9]


def test_queues_on_different_databases_need_a_connection_each(folder):
    folder.django('RQ_QUEUES = {"a": {"URL": "redis://h/0"}, "b": {"URL": "redis://h/1"}, "c": {"URL": "redis://h/1"}}')
    folder.write({"watchbill.toml": RQ})
    assert "a on h:6379/0; b, c on h:6379/1" in folder.evaluate("broker()")
    folder.write({"watchbill.toml": RQ + '[supervisors.s]\nqueues = ["b"]'})
    assert folder.evaluate("[broker().endpoint.db, broker().queues]") == [1, ["b", "c"]]


def test_the_key_prefix_reaches_rq_before_a_job_module_imports_it(folder):
    table = 'url = "redis://a"\nkey_prefix = "shop"\npreload = ["work"]\nserializer = "json"'
    folder.write({"watchbill.toml": RQ + table, "work.py": "import rq"})
    made = "q = rq_application.load_app(config, 'main').make_queue('q', broker().endpoint.connect())"
    seen = folder.evaluate("[q.key, *broker().lists('q'), q.serializer.__name__]", made)
    assert seen == ["shop:queue:q", "shop:queue:q", "JSONSerializer"]
    assert "imported before" in folder.evaluate("q", f"import rq; {made}")
