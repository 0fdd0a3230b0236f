"""Small projects written into a folder, and fresh interpreters to load them in."""

import json
import os
import subprocess
import sys
import textwrap

MANAGE = """
import os
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
"""


class Folder:
    def __init__(self, path):
        self.path = path
        self.env = {}

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text))

    def django(self, settings, under=""):
        files = {"manage.py": MANAGE, "shop/__init__.py": "", "shop/settings.py": textwrap.dedent(settings)}
        self.write({under + name: text for name, text in files.items()})

    def python(self, *words):
        env = {**os.environ, **self.env}
        return subprocess.run([sys.executable, "-P", *words], cwd=self.path, env=env, capture_output=True, text=True)

    def watchbill(self, *words):
        return self.python("-m", "watchbill", *words)

    def evaluate(self, expression, setup=""):
        """The value of an expression, or the message of the WatchbillError that it raises."""
        done = self.python("-c", _SCRIPT.format(setup=setup, expression=expression))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


_SCRIPT = """
import json, pickle, sys
from watchbill.adapters.celery import application as celery_application
from watchbill.adapters.projects.opening import open_project, resolve
from watchbill.adapters.rq import application as rq_application
from watchbill.core.config import load_config
from watchbill.core.errors import WatchbillError

def broker(name="main"):
    return pickle.loads(pickle.dumps(resolve(config, name))).transport

try:
    config = load_config()
    {setup}
    value = {expression}
except WatchbillError as error:
    value = str(error)
print(json.dumps(value, default=str))
"""
