"""From `watchbill.install` in a producer to a job that reads the row, under `watchbill run`."""

import pytest
from support.databases import create
from support.waiting import until

SHOP = """
import os
import jobs
import sqlalchemy
import watchbill
from sqlalchemy.orm import sessionmaker

engine = sqlalchemy.create_engine("sqlite:///orders.db", poolclass=sqlalchemy.NullPool)
Session = sessionmaker(engine)
left_open = []

def insert(session, tag):
    session.execute(sqlalchemy.text("insert into orders (tag) values (:tag)"), {"tag": tag})

def read(*args):
    tag = args[-1]
    with Session() as session:
        found = session.scalar(sqlalchemy.text("select count(*) from orders where tag = :tag"), {"tag": tag})
    jobs.note("read", tag, found=found)

def dispatches():
    with Session() as session:
        for tag, end in [("job rolled back", session.rollback), ("job committed", session.commit)]:
            insert(session, tag)
            send(read, tag)
            end()

def leaves_open():
    left_open.append(Session().begin())
    jobs.note("left open", "")
"""
CELERY = """
from celery import chord, group
from celery_site import app

watchbill.install(app)
read, dispatches, leaves_open = map(app.task, (read, dispatches, leaves_open))

def send(task, *args):
    return task.delay(*args)

@app.task(bind=True)
def retries(self):
    with Session.begin():
        if not self.request.retries:
            raise self.retry(countdown=0.1)
        return self.replace(read.si("replacement 1") | read.si("replacement 2"))
"""
RQ = """
import redis, rq

queue = rq.Queue("q", connection=redis.Redis.from_url(os.environ["SITE_REDIS_URL"]))
watchbill.install(queue)
send = queue.enqueue
"""
PRODUCER = """
import time
from shop import *

with Session() as session:
    insert(session, "rolled back")
    send(read, "rolled back")
with Session.begin() as session:
    insert(session, "row")
    {dispatch}
    time.sleep(0.5)  # a job sent now would find no row
send(dispatches)
"""
DISPATCH = {
    "celery": "chord([read.si('row'), read.si('row') | read.si('row')], read.si('row')).apply_async(countdown=0.1)",
    "rq": "send(read, 'row', depends_on=queue.enqueue_many([queue.prepare_data(read, ['row'])] * 3))",
}


@pytest.fixture
def shop(site):
    create(site.folder / "orders.db")
    site.celery_conf = {"task_default_queue": "q", "result_backend": site.url}
    site.add_module("shop", SHOP + (CELERY if site.framework == "celery" else RQ))
    site.configure(connection={"after_commit": True}, min_processes=1, max_processes=1)
    site.start()

    def produce(script):
        done = site.run("python", "-c", script)
        assert done.returncode == 0, done.stderr

    return produce


@pytest.mark.slow
def test_a_job_finds_the_row_that_was_committed_with_it(site, shop):
    shop(PRODUCER.format(dispatch=DISPATCH[site.framework]))
    until(lambda: len(site.events("read")) >= 5)
    read = sorted((event["tag"], event["found"]) for event in site.events("read"))
    assert read == [("job committed", 1), *[("row", 1)] * 4]


@pytest.mark.parametrize("framework", ["celery"])
def test_a_workers_own_messages_do_not_wait_for_the_jobs_transaction(site, shop):
    shop(
        "from shop import *\n"
        "retries.delay()\n"
        "(leaves_open.si() | read.si('next step')).delay()\n"
        "leaves_open.apply_async(link=read.si('callback'))\n"
        "chord([leaves_open.si(), leaves_open.si()], read.si('chord body')).delay()"
    )
    until(lambda: len(site.tags("read")) >= 5)
    assert sorted(site.tags("read")) == ["callback", "chord body", "next step", "replacement 1", "replacement 2"]
