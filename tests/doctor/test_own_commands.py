"""A project's own worker command is named, since `run` does not call it."""

import json

from support.projects import Folder


def test_doctor_names_the_command_and_the_broker(server, tmp_path):
    folder = Folder(tmp_path)
    folder.django(
        f'SECRET_KEY = "x"\nINSTALLED_APPS = ["shop", "django_rq"]\nRQ_QUEUES = {{"a": {{"URL": {server.url!r}}}}}'
    )
    folder.write({"shop/management/commands/rqworker.py": "", "watchbill.toml": '[connections.main]\nadapter = "rq"'})
    done = folder.watchbill("doctor", "--json")
    [found] = [each for each in json.loads(done.stdout)["findings"] if each["code"] == "own_worker_command"]
    assert "shop/management/commands/rqworker.py" in found["message"]
    assert f"The broker of main is {server.url.removeprefix('redis://')}" in done.stderr
