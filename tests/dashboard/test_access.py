"""Who gets in to `watchbill dashboard`, and which requests may change anything."""

import pytest
from support.waiting import until
from support.web import client, serving, start_dashboard

from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.dashboard.http.messages import Refusal, Request
from watchbill.dashboard.http.sign_in import GUESSES_A_MINUTE, SignIn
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
    site.configure()
    site.env["WATCHBILL_DASHBOARD_PASSWORD"] = "s3cr:ét"
    with client(start_dashboard(site)) as web:
        for path in ["/", "/metrics", "/api/status", "/api/hosts", "/static/live.js"]:
            assert web.get(path).status_code == 401
        assert web.post("/actions/pause", auth=("ana", "wrong")).status_code == 401
        assert web.get("/", headers={"Authorization": "Basic !a"}).status_code == 401
        assert web.get("/healthz").status_code == 200
        assert not pauses(site)
        assert web.post("/actions/pause", auth=("ana", "s3cr:ét")).status_code == 303
    [entry] = ActivityLog(site.project().store).entries()
    assert (entry.who, entry.action, entry.target) == ("ana", "pause", "everything")


def test_guessing_is_slowed_for_the_guesser_alone(framework):
    sign_in = SignIn("b", None, check_host=False)

    def status(address, encoded):
        try:
            sign_in.admit(Request("GET", "", "/", "", {"authorization": f"Basic {encoded}"}, client=address))
        except Refusal as refusal:
            return refusal.status
        return 200

    assert {status("one", "YTpj") for _ in range(GUESSES_A_MINUTE)} == {401}
    assert (status("one", "YTpi"), status("two", "YTpi")) == (429, 200)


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
