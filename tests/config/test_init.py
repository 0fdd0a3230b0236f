import json
import tomllib

import pytest
from support.projects import Folder
from support.waiting import until

APP = """
from celery import Celery
app = Celery("shop", broker="redis://:hunter2@broker:7000/2", include=[__package__ + ".tasks"])
app.conf.task_routes = {"*.charge": {"queue": "payments"}}
"""
TASKS = """
from celery import shared_task

@shared_task(queue="mail")
def send(): send.apply_async(queue="bulk")
"""
FLASK = """
from celery import Celery
from flask import Flask

def celery_init_app(flask):
    flask.extensions["celery"] = Celery(flask.name, broker="redis://broker")
    return flask.extensions["celery"]

def create_app(testing=False):
    flask = Flask(__name__)
    celery_init_app(flask)
    return flask
"""


def init(folder, *flags):
    """The tables that init writes, having checked that each connection resolves."""
    done = folder.watchbill("init", "--json", *flags)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["path"] == str(folder.path / "watchbill.toml")
    text = (folder.path / "watchbill.toml").read_text()
    assert "hunter2" not in text
    tables = tomllib.loads(text)
    assert folder.evaluate("list(open_project(config).connections)") == list(tables["connections"])
    return tables


@pytest.mark.parametrize("root", ["", "src/", "backend/"])
def test_the_celery_app_and_its_queues_are_found(folder, root):
    folder.write({f"{root}shop/__init__.py": "print('noise')", f"{root}shop/celery.py": APP})
    folder.write({f"{root}shop/tasks.py": TASKS, "env/pyvenv.cfg": "", "env/celery_app.py": APP, "old.py": "celery ("})
    tables = init(folder)
    assert tables["connections"]["main"]["app"] == "shop.celery:app"
    assert tables["supervisors"]["default"]["queues"] == ["celery", "payments", "mail", "bulk"]


@pytest.mark.parametrize(
    ("files", "app"),
    [
        ({}, "shop:create_app()"),
        ({"make.py": "from shop import create_app\nw = create_app()\ncelery = w.extensions['celery']"}, "make:celery"),
        ({"shop/ext.py": "from celery import Celery\nunconfigured = Celery()"}, "shop:create_app()"),
        ({"Procfile": "worker: celery -A w.c worker", "w.py": "import shop\nc = shop.create_app()"}, "w.c"),
    ],
)
def test_flask_factories_are_found(folder, files, app):
    folder.write({"shop/__init__.py": FLASK, **files})
    assert init(folder)["connections"]["main"]["app"] == app


def test_django_rq_gets_a_connection_for_each_database(folder):
    queues = {"a": {"URL": "redis://:hunter2@h/0"}, "b": {"URL": "redis://h/1"}, "c": {"HOST": "i", "PORT": 1}}
    folder.django(f"RQ_QUEUES = {queues}", under="backend/")
    folder.write({"backend/shop/work.py": "from django_rq import job\n@job('a')\ndef send(): ..."})
    tables = init(folder)
    assert [table["queues"] for table in tables["connections"].values()] == [["a"], ["b"], ["c"]]
    assert [(table["connection"], *table["queues"]) for table in tables["supervisors"].values()][1] == ("rq_2", "b")
    assert tables["connections"]["rq"].get("preload") is None  # a stock worker imports a job after it forks
    assert tables["store"]["url"] == "redis://h:6379/1"


@pytest.mark.parametrize(
    ("client", "url"),
    [
        ("Redis()", "redis://localhost:6379/0"),
        ("Redis('h', port=PORT, db=1, password='hunter2')", "redis://:${REDIS_PASSWORD}@h:7000/1"),
        ("Redis.from_url(os.environ['QUEUE_URL'])", "${QUEUE_URL}"),
        ("Redis.from_url(os.getenv('OTHER') or f'redis://h:{PORT}')", "${OTHER:-redis://h:7000}"),
        ("Redis.from_url(os.getenv('QUEUE_URL', 'redis://:hunter2@h'))", "${QUEUE_URL}"),
        ("Redis(os.getenv('H', 'h'), password=os.getenv('P', 'hunter2'))", "redis://:${P}@${H:-h}:6379/0"),
        ("elsewhere()", "${REDIS_URL}"),
    ],
)
def test_plain_rq_is_read_from_the_source(folder, client, url):
    source = f"""
        import os
        from redis import Redis
        from rq import Queue
        from .settings import PORT
        from .mail import send
        client = {client}
        queues = [Queue(name, connection=client) for name in ("high", "low")]
        Queue(connection=client).enqueue(send)
    """
    folder.write({"shop/__init__.py": "", "shop/web.py": source, "shop/settings.py": "PORT = 7000", "shop/mail.py": ""})
    folder.env = {"QUEUE_URL": "redis://h", "REDIS_PASSWORD": "x", "P": "x", "REDIS_URL": "redis://h"}
    tables = init(folder)
    assert tables["connections"]["main"] == {"adapter": "rq", "url": url}
    assert sorted(tables["supervisors"]["default"]["queues"]) == ["default", "high", "low"]


def test_an_existing_config_is_replaced_only_by_force(folder):
    folder.write({"watchbill.toml": "# mine", "shop/__init__.py": FLASK})
    done = folder.watchbill("init")
    assert (done.returncode, (folder.path / "watchbill.toml").read_text()) == (2, "# mine")
    assert "--force" in done.stderr
    assert init(folder, "--force")["connections"]


@pytest.mark.parametrize(
    ("source", "said"), [("", "Found no Celery app"), (FLASK.replace("redis://", "sqs://"), "SQS")], ids=[0, 1]
)
def test_nothing_is_written_where_nothing_can_run(folder, source, said):
    folder.write({"shop.py": source})
    done = folder.watchbill("init")
    assert (done.returncode, (folder.path / "watchbill.toml").exists()) == (2, False)
    assert said in done.stderr


def test_an_app_that_does_not_import_here_is_written_with_a_note(folder):
    folder.write({"shop.py": "import os, celery\napp = celery.Celery(broker=os.environ['BROKER'])"})
    done = folder.watchbill("init")
    assert "KeyError: 'BROKER'" in done.stderr
    folder.env["BROKER"] = "redis://h"
    assert folder.evaluate("broker().endpoint") == "h:6379/0"


DJANGO_CELERY = """
import os
from celery import Celery
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
"""
DJANGO_JOB = """
import jobs
from {module} import {decorator} as job
from django.contrib.contenttypes.models import ContentType  # needs django.setup()

@job
def send(tag): jobs.quick(tag)
"""


def test_run_accepts_what_init_writes_for_a_django_site(site):
    queues = {"default": {"URL": site.url}}
    settings = {"celery": f"CELERY_BROKER_URL = {site.url!r}", "rq": f"RQ_QUEUES = {queues}"}
    source = {
        "celery": {"module": "celery", "decorator": "shared_task"},
        "rq": {"module": "django_rq", "decorator": "job"},
    }
    folder = Folder(site.folder)
    folder.django(f'INSTALLED_APPS = ["django.contrib.contenttypes", "shop"]\n{settings[site.framework]}')
    folder.write({"shop/tasks.py": DJANGO_JOB.format(**source[site.framework])})
    folder.write({"shop/celery.py": DJANGO_CELERY} if site.framework == "celery" else {})
    assert site.run("watchbill", "init").returncode == 0
    site.start()
    site.send("shop.tasks.send", "a", queue="celery" if site.framework == "celery" else "default")
    assert until(lambda: site.tags("end")) == ["a"]
