"""The three mounts, each in a real application of its framework."""

import json
import re

import pytest
from support.site import Site

from watchbill.core.redis.private_server import RedisServer
from watchbill.dashboard.http.access import granted

# Each runs in a process of its own, because Django's settings are global. `ask` returns status, headers and text.
APPLICATIONS = {
    "django": """
import django
from django.conf import settings
settings.configure(
    ROOT_URLCONF="__main__", SECRET_KEY="x", ALLOWED_HOSTS=["*"],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware"],
)
django.setup()
from django.test import Client
from django.urls import include, path
from watchbill.dashboard.django import urls as mount
urlpatterns = [path("ops/queues/", include(mount(authorize=authorize)))]
def ask(method, path, headers, form=""):
    answer = Client(enforce_csrf_checks=True).generic(method, path, form, FORM, headers=headers)
    return answer.status_code, answer.headers, answer.content.decode()
""",
    "flask": """
import flask
from watchbill.dashboard.flask import blueprint as mount
app = flask.Flask("shop")
app.register_blueprint(mount(authorize=authorize), url_prefix="/ops/queues")
def ask(method, path, headers, form=""):
    answer = app.test_client().open(path, method=method, headers=headers, data=form, content_type=FORM)
    return answer.status_code, answer.headers, answer.text
""",
    "fastapi": """
import fastapi
from fastapi.testclient import TestClient
from watchbill.dashboard.fastapi import router as mount
async def later(request):
    return authorize(request)
app = fastapi.FastAPI()
app.include_router(mount(authorize=later), prefix="/ops/queues")
def ask(method, path, headers, form=""):
    answer = TestClient(app).request(method, path, headers=headers, content=form, follow_redirects=False)
    return answer.status_code, answer.headers, answer.text
""",
}
BEFORE = """
import json, sys
from watchbill.dashboard import Access
FORM = "application/x-www-form-urlencoded"
def authorize(request):
    return {"admin": Access(user="ana"), "guest": "read"}.get(request.headers.get("x-role"), False)
"""
AFTER = """
answers = {}
for name, (role, method, path, form, more) in json.load(sys.stdin).items():
    status, headers, text = ask(method, "/ops/queues" + path, {"x-role": role, **more}, form)
    answers[name] = {"status": status, "text": text, **{name.lower(): value for name, value in headers.items()}}
try:
    mount()
except TypeError as error:
    answers["no callback"] = str(error)
print(json.dumps(answers))
"""
PATHS = ["/", "/failed", "/api/status", "/metrics", "/healthz", "/static/live.js", "/nowhere"]
REQUESTS = {
    **{f"stranger {path}": ("", "GET", path, "", {}) for path in PATHS},
    "stranger acts": ("", "POST", "/actions/pause", "queue=stranger", {}),
    "guest looks": ("guest", "GET", "/", "", {}),
    "guest acts": ("guest", "POST", "/actions/pause", "queue=guest", {}),
    "other site": ("admin", "POST", "/actions/pause", "queue=forged", {"Sec-Fetch-Site": "cross-site"}),
    "too large": ("admin", "POST", "/actions/pause", "queue=" + "x" * 100_000, {}),
    "admin acts": ("admin", "POST", "/actions/pause", "queue=%C3%A9", {"Sec-Fetch-Site": "same-origin"}),
    "queue": ("admin", "GET", "/queues/main/a%2Fb%20%C3%A9", "", {}),
    "activity": ("admin", "GET", "/activity", "", {}),
    "proxied": ("admin", "GET", "/failed", "", {"X-Forwarded-Host": "shop.example"}),
    "style": ("admin", "GET", "/static/frame.css", "", {}),
}


@pytest.fixture(scope="module", params=APPLICATIONS)
def answers(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with RedisServer(folder / "redis") as server, Site("rq", server, folder) as site:
        dashboard = '[dashboard]\npassword = "${NOT_SET}"\nurl = "https://shop.example/outer/ops/queues"'
        site.configure(f'{dashboard}\n[alerts.slack]\nwebhook_url = "${{NOT_SET_IN_THE_WEB_PROCESS}}"')
        site.send("quick", "a", queue="a/b é")
        ran = site.run("python", "-c", BEFORE + APPLICATIONS[request.param] + AFTER, input=json.dumps(REQUESTS))
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)


def test_an_unauthorised_user_is_refused_everywhere(answers):
    assert {answers[name]["status"] for name in REQUESTS if name.startswith("stranger")} == {403}
    assert "authorize" in answers["no callback"]


def test_only_a_full_user_on_our_own_site_changes_anything(answers):
    statuses = [answers[name]["status"] for name in ["guest looks", "guest acts", "other site", "too large"]]
    assert statuses == [200, 403, 403, 413]
    assert answers["admin acts"]["location"] == "/ops/queues/?done=paused"
    assert re.findall(r">(ana)<|Pause</span> ([^<]*)", answers["activity"]["text"]) == [("ana", ""), ("", "queue é")]


def test_pages_link_below_the_mount_and_keep_their_policy(answers):
    page = answers["queue"]
    assert "<h1>a/b é" in page["text"]
    assert "default-src 'none'" in page["content-security-policy"]
    addresses = re.findall(r' (?:href|src|action)="([^#"][^"]*)"', page["text"])
    assert {address[:12] for address in addresses} == {"/ops/queues/"}
    assert answers["style"]["content-type"].startswith("text/css")
    assert 'href="/outer/ops/queues/jobs"' in answers["proxied"]["text"]


ADMIN_SITE = """
import django, json
from django.conf import settings
contrib = ["admin", "auth", "contenttypes", "sessions", "messages"]
settings.configure(
    ROOT_URLCONF="__main__", SECRET_KEY="x", ALLOWED_HOSTS=["*"],
    INSTALLED_APPS=[f"django.contrib.{name}" for name in contrib],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
)
django.setup()
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from django.urls import include, path
from watchbill.dashboard.django import urls
urlpatterns = [
    path("admin/", admin.site.urls),
    path("watchbill/", include(urls(authorize=lambda request: request.user.is_staff))),
]
call_command("migrate", verbosity=0)
User.objects.create_user("ana", password="pw", is_staff=True)
staff, customer, link = Client(), Client(), "/watchbill/queues/main/a%20b?span=1d"
customer.force_login(User.objects.create_user("bo"))
seen = {"refused": [customer.get(link).status_code, staff.get("/watchbill/metrics").status_code]}
seen["login"] = staff.get(link).url
landed = staff.post(seen["login"], {"username": "ana", "password": "pw"}, follow=True)
seen["landed"] = [landed.redirect_chain[-1][0], landed.status_code]
settings.LOGIN_URL = "/sso/"
seen["own login"] = Client().post("/watchbill/actions/pause").url
print(json.dumps(seen))
"""


@pytest.mark.parametrize("framework", ["rq"])
def test_signed_out_django_staff_get_the_login_page_and_then_their_own(site):
    site.configure()
    ran = site.run("python", "-c", ADMIN_SITE)
    assert ran.returncode == 0, ran.stderr
    seen = json.loads(ran.stdout)
    assert seen.pop("login").startswith("/admin/login/?next=")
    assert seen == {
        "refused": [403, 403],
        "landed": ["/watchbill/queues/main/a%20b?span=1d", 200],
        "own login": "/sso/?next=/watchbill/",
    }


@pytest.mark.parametrize("answer", ["readonly", "no", object(), (False, "why")])
def test_an_answer_that_is_merely_true_lets_nobody_in(answer):
    with pytest.raises(TypeError, match="authorize must return"):
        granted(answer)
