"""The application of Celery's tests, built as their fixtures build it, for `watchbill run` to import."""

import json
import os

from celery.contrib.testing.app import TestApp
from t.integration.tasks import ClassBasedAutoRetryTask

from outside import relay

app = TestApp(config=json.loads(os.environ["OUTSIDE_CONF"]), enable_logging=True, set_as_current=True)
app.set_default()
app.register_task(ClassBasedAutoRetryTask)
relay.send(os.environ["OUTSIDE_RELAY"])
