"""Who gets in to `watchbill dashboard`, and which requests may change anything."""

import re
from base64 import b64encode

import pytest
from support.waiting import until
from support.web import client, serving, start_dashboard

from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.dashboard.http.messages import Refusal, Request
from watchbill.dashboard.http.sign_in import GUESSES_A_MINUTE, GUESSES_THROUGH_A_PROXY, SignIn
from watchbill.dashboard.pages import actions

pytestmark = pytest.mark.parametrize("framework", ["rq"])


def pauses(site):
    return Controls(site.project().store).pauses()


def test_without_a_password_it_answers_only_to_its_own_names(site):
    site.configure('[dashboard]\nurl = "https://ops.example.com"')
    url = start_dashboard(site)
    assert url.startswith("http://127.0.0.1:")
    with client(url) as web:
        for host in ["localhost:1", "127.0.0.1", "[::1]:80", "OPS.example.com"]:
            assert web.get("/", headers={"Host": host}).status_code == 200, host
        for host in ["evil.example", "localhost.evil.example", "evil.example@localhost", "localhost/x", "[", ""]:
            for path in ["/", "/api/status", "/metrics"]:
                assert web.get(path, headers={"Host": host}).status_code == 403, host


def test_another_address_is_refused_without_a_password(site):
    site.configure('[dashboard]\npassword = ""')
    answer = site.run("watchbill", "dashboard", "--port", "0", "--host", "0.0.0.0")
    assert answer.returncode == 2
    assert "password" in answer.stderr


def test_only_the_dashboard_needs_the_variable_of_its_password(site):
    site.configure('[dashboard]\npassword = "${NOT_SET}"')
    refused = site.run("watchbill", "dashboard", "--port", "0")
    assert (refused.returncode, "NOT_SET" in refused.stderr) == (2, True)
    assert "NOT_SET" not in site.run("watchbill", "check").stderr


def test_it_starts_during_an_outage_and_stops_on_sigterm(site, server):
    site.configure()
    server.stop()
    with client(start_dashboard(site)) as web:
        assert "Cannot reach Redis" in web.get("/").text
        server.start()
        until(lambda: web.get("/").status_code == 200)
    site.processes[0].terminate()
    assert site.processes[0].wait(60) == 0


def test_a_password_guards_all_but_the_health_check_and_names_the_user(site):
    site.configure('[dashboard]\npassword = "${NOT_SET}"\nurl = "https://ops.example.com/watchbill"')
    site.env["WATCHBILL_DASHBOARD_PASSWORD"] = "s3cr:ét"
    with client(start_dashboard(site)) as web:
        for path in ["/", "/metrics", "/api/status", "/api/hosts", "/static/live.js"]:
            assert web.get(path).status_code == 401
        assert web.post("/actions/pause", auth=("ana", "wrong")).status_code == 401
        assert web.get("/", headers={"Authorization": "Basic !a"}).status_code == 401
        assert web.get("/healthz").status_code == web.get("/watchbill/healthz").status_code == 200
        guesses = [web.get("/", auth=("ana", "x"), headers={"X-Forwarded-For": "203.0.113.9"}) for _ in range(21)]
        assert guesses[-1].status_code == 429
        assert not pauses(site)
        assert web.post("/actions/pause", auth=("ana", "s3cr:ét")).status_code == 303
    [entry] = ActivityLog(site.project().store).entries()
    assert (entry.who, entry.action, entry.target) == ("ana", "pause", "everything")


def status(sign_in, address, password, user="a", forwarded=""):
    login = b64encode(f"{user}:{password}".encode()).decode()
    headers = {"authorization": f"Basic {login}", "x-forwarded-for": forwarded}
    try:
        sign_in.admit(Request("GET", "", "/", "", headers, client=address))
    except Refusal as refusal:
        return refusal.status
    return 200


@pytest.mark.parametrize(
    "guesser, other",
    [
        (lambda n: ("203.0.113.1", str(n), f"198.51.100.{n}"), ("203.0.113.2", "a", "")),  # no proxy, whatever it says
        (lambda n: ("10.0.0.1", str(n), f"198.51.100.{n}, 203.0.113.1, 10.0.0.2"), ("10.0.0.1", "a", "203.0.113.2")),
        (lambda n: ("127.0.0.1", "a", "10.1.1.1"), ("127.0.0.1", "a", "10.1.1.2")),
        (lambda n: ("127.0.0.1", "mallory", ""), ("127.0.0.1", "prometheus", "")),  # a proxy that names no client
    ],
)
def test_guessing_is_slowed_for_the_guesser_alone(framework, guesser, other):
    sign_in = SignIn("right", None, check_host=False)
    answers = [status(sign_in, address, "wrong", *rest) for address, *rest in map(guesser, range(200))]
    assert answers == [401] * GUESSES_A_MINUTE + [429] * (200 - GUESSES_A_MINUTE)
    assert [status(sign_in, address, "right", *rest) for address, *rest in (guesser(0), other)] == [429, 200]


def test_forged_addresses_buy_few_guesses_and_keep_out_nobody_known(framework):
    sign_in = SignIn("right", None, check_host=False)
    assert status(sign_in, "10.0.0.1", "right", forwarded="10.2.2.2") == 200
    answers = [status(sign_in, "10.0.0.1", "wrong", forwarded=f"203.0.113.{n}") for n in range(200)]
    assert answers.count(401) == GUESSES_THROUGH_A_PROXY
    assert [status(sign_in, "10.0.0.1", "right", forwarded=each) for each in ("10.2.2.2", "10.3.3.3")] == [200, 429]


@pytest.mark.parametrize("path", ["/watchbill", "/ops/my%20jobs", "/jobs", "/queues"])
def test_behind_a_proxy_it_works_under_the_public_path(site, path):
    site.configure(f'[dashboard]\nurl = "https://ops.example.com{path}/"')
    site.send("quick", "a")
    with serving(site.project()) as web:
        for kept in (path, ""):  # a proxy may pass the path on, or take it off
            for page, heading in [("/jobs", "Jobs"), ("/queues/main/q", "q "), ("/activity", "Activity")]:
                text = web.get(kept + page).text
                assert f"<h1>{heading}" in text
                addresses = re.findall(r' (?:href|src|action|data-live)="([^#"][^"]*)"', text)
                assert all(address.startswith(f"{path}/") for address in addresses)
            assert {web.get(kept + each).status_code for each in ["/", "/static/live.js", "/metrics"]} == {200}
            answer = web.post(f"{kept}/actions/pause", headers={"Origin": "https://ops.example.com"})
            assert answer.headers["location"] == f"{path}/?done=paused"
        assert web.get(path).status_code == 200


def test_changes_need_a_post_from_our_own_pages(site):
    site.configure()
    with serving(site.project()) as web:
        origin = str(web.base_url).rstrip("/")
        foreign = [
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site", "Origin": origin},
            {"Origin": "http://evil.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ]
        for path in actions.ROUTES:
            assert web.get(path).status_code == 405
            assert {web.post(path, headers=headers).status_code for headers in foreign} == {403}
        assert not pauses(site)
        for headers in [{"Sec-Fetch-Site": "same-origin"}, {"Origin": origin}]:
            assert web.post("/actions/pause", headers=headers).status_code == 303
    assert pauses(site) == [Pause()]


@pytest.mark.parametrize("table, access", [("", {"read_only": True}), ("[dashboard]\nread_only = true", {})])
def test_a_read_only_user_sees_no_controls_and_can_use_none(site, table, access):
    site.configure(table, max_processes=2)
    with serving(site.project(), **access) as web:
        page = web.get("/")
        assert page.status_code == 200
        assert "/actions/" not in page.text
        assert {web.post(path).status_code for path in actions.ROUTES} == {403}
    assert not pauses(site)


def test_an_action_leads_back_to_our_own_pages_only(site):
    site.configure()
    with serving(site.project()) as web:
        for back in ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example", "/a\r\nB: c"]:
            assert web.post("/actions/pause", data={"back": back}).headers["location"] == "/?done=paused"
        assert web.post("/actions/pause", data={"back": "/jobs?q=a"}).headers["location"] == "/jobs?q=a&done=paused"
