"""A password that a job is given by position shows on no page and in no command's output."""

import json

import pytest
from support.waiting import until
from support.web import client, start_dashboard

SOURCE = """
def login(user, password):
    raise ValueError(f"{user} cannot sign in with {password}; Missing key: order_id")
"""
POLICY = '[jobs."accounts.login"]\ntags = ["login:{password}", "user:{user}"]'


@pytest.mark.slow
def test_pages_and_commands_show_the_user_and_not_the_password(site):
    task = "from celery import shared_task\n@shared_task" if site.framework == "celery" else ""
    site.add_module("accounts", task + SOURCE)
    site.configure(POLICY, max_processes=1)
    site.start()
    id = site.send("accounts.login", "ann-lee", "hunter2")
    site.send("accounts.login", "ann-lee", "hunter2", queue="unserved")
    listed = until(lambda: site.ask("failed", "list"))
    assert "Missing key: order_id" in listed[0]["error"]
    shown = [json.dumps(listed), json.dumps(site.ask("failed", "show", id)["payload"])]
    with client(start_dashboard(site)) as web:
        until(lambda: "ann-lee" in web.get("/jobs").text)
        shown += [web.get(path).text for path in ("/jobs", "/failed", f"/failed/job?connection=main&id={id}")]
    assert [("ann-lee" in text, "hunter2" in text) for text in shown] == [(True, False)] * len(shown)
