"""An ordinary Celery project, which does not import Watchbill."""

import importlib
import json
import os

import jobs
from celery import Celery

app = Celery("site", broker=os.environ["SITE_REDIS_URL"])
app.conf.update(json.loads(os.environ["SITE_CELERY_CONF"]))
for function in jobs.ALL:
    app.task(function)
for module in os.environ["SITE_MODULES"].split():
    importlib.import_module(module)
