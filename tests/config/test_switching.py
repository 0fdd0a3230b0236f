"""What `init` writes runs as the project's own worker did."""

import signal

import pytest
from support.projects import Folder
from support.waiting import until

WORK = """
import os, queue, threading
import jobs

asked, answered = queue.Queue(), queue.Queue()
threading.Thread(target=lambda: answered.put(asked.get()), daemon=True).start()

def greet():
    asked.put(os.environ["GREETING"])
    jobs.quick(answered.get())
"""
PRODUCER = """
import os, redis, rq
from work import greet
rq.Queue("q", connection=redis.from_url(os.getenv("JOBS_URL", "redis://nowhere.invalid"))).enqueue(greet)
"""


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_a_job_has_its_modules_thread_and_the_env_file_as_of_the_last_reload(site):
    folder = Folder(site.folder)
    folder.write({"work.py": WORK, "web.py": PRODUCER, "Procfile": "worker: rq worker q"})
    folder.write({".env": f"JOBS_URL={site.url}\nGREETING=first"})
    broker = f"The broker of main is {site.url.removeprefix('redis://')}."
    assert broker in site.run("watchbill", "init").stdout
    run = site.start()
    site.send("work.greet")
    assert until(lambda: site.tags("end")) == ["first"]

    folder.write({".env": f"JOBS_URL={site.url}\nGREETING=second"})
    run.send_signal(signal.SIGHUP)
    until(lambda: "Reloaded" in site.log(run))
    until(lambda: site.send("work.greet") and "second" in site.tags("end"))
    assert broker in site.log(run)
    assert broker in site.run("watchbill", "status").stdout
