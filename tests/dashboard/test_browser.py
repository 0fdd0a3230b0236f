"""The pages in real headless Chromium."""

import json
import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect, sync_playwright
from support.fake_slack import FakeSlack
from support.orders import add_shop, send_later
from support.waiting import until
from support.web import fail_waiting, program, record_earlier, serving, start_dashboard

from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.fleet.roster import Fleet
from watchbill.core.job import JobRun
from watchbill.core.ledger import Filter
from watchbill.core.metrics import Metrics, Recorder
from watchbill.core.redis.private_server import free_port
from watchbill.dashboard.pages.charts import colours_of

only_rq = pytest.mark.parametrize("framework", ["rq"])
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def device():
    return {}


@pytest.fixture
def page(browser, device):
    """Fails its test on a script error, or on anything that the content security policy blocks."""
    with browser.new_context(**device) as context:
        context.set_default_timeout(60_000)
        made, faults = context.new_page(), []
        made.on("pageerror", lambda error: faults.append(error))
        made.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield made
    assert not faults


@pytest.mark.slow
def test_from_an_alert_to_its_queue_to_retrying_its_failures(site, page):
    port = free_port()
    with FakeSlack() as slack:
        tables = f'[waits]\nq = 1\n[dashboard]\nurl = "http://127.0.0.1:{port}"\n[alerts]\ninterval = 1\n'
        site.configure(f'{tables}[alerts.slack]\nwebhook_url = "{slack.webhook_url}"', max_processes=1)
        site.send_many("flaky", [["f1"], ["f2"], ["f3"]])
        site.send_many("gated", [["blocker"], ["behind"]])
        start_dashboard(site, "--port", str(port))
        site.start()
        project = site.project()
        until(lambda: project.failed("main").count(Filter()) == 3)
        links = until(
            lambda: re.findall(r'http://[^"|>]*/queues/[^"|>]*', json.dumps([p.message for p in slack.posts]))
        )

        page.goto(links[0])
        expect(page.get_by_role("heading", level=1)).to_have_text("q")
        expect(page.get_by_role("region", name="Incidents")).to_contain_text("Long wait")
        expect(page.locator(".chart canvas")).to_have_count(3)
        page.get_by_role("link", name="See 3 failed").click()
        page.get_by_role("link", name="ConnectionError 3").click()
        page.get_by_role("link", name="jobs.flaky").first.click()
        expect(page.locator("pre").last).to_contain_text("the downstream is down")
        page.go_back()

        site.raise_flag("fixed")
        site.raise_flag("go")
        page.get_by_role("button", name="Retry all 3").click()
        page.get_by_role("dialog").get_by_role("button", name="Retry").click()
        expect(page.get_by_role("status")).to_have_text("Queued 3 jobs again.")
        until(lambda: sorted(site.tags("end", "f")) == ["f1", "f2", "f3"])

        page.get_by_role("link", name="Supervisors").click()
        page.get_by_role("button", name="Scale").click()
        page.get_by_label("Processes on each host").fill("2")
        page.keyboard.press("Enter")
        until(lambda: [state.processes for state in Fleet(project.store).supervisors()] == [2])
        expect(page.locator("tbody")).to_contain_text("Fixed at 2 until watchbill run restarts")
        expect(page.locator("[data-label=Processes]")).to_have_text("2 fixed")
        page.get_by_role("link", name="Activity").click()
        expect(page.locator("tbody tr")).to_contain_text(["Scale supervisor pool to 2", "Retry 3 failed"])


@only_rq
@pytest.mark.slow
def test_an_open_page_follows_an_outage_and_its_end(site, server, page):
    site.configure(max_processes=1)
    with serving(site.project()) as web:
        page.goto(str(web.base_url))
        page.get_by_role("link", name="Doctor").focus()
        server.stop()
        expect(page.get_by_role("heading", level=1)).to_have_text("Cannot reach Redis")
        server.start()
        expect(page.get_by_role("heading", level=1)).to_have_text("No supervisor is running")
        expect(page.get_by_role("link", name="Doctor")).to_be_focused()
    expect(page.get_by_role("alert")).to_contain_text("these figures are old")


@only_rq
def test_the_keyboard_alone_searches_and_pauses(site, page):
    site.configure()
    site.send_many("quick", [["a"]] * 60)
    wanted = site.send("flaky", "a")
    with serving(site.project()) as web:
        page.goto(f"{web.base_url}/jobs")
        page.keyboard.type("/flaky\n")
        expect(page.locator("tbody tr")).to_contain_text([wanted])
        page.goto(str(web.base_url))
        # Skip to the page, open the dialog of "Pause all", pass Cancel, and confirm.
        for key in ["Tab", "Enter", "Tab", "Enter", "Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("Paused")
    assert Controls(site.project().store).pauses() == [Pause()]


@only_rq
def test_a_resting_pointer_does_not_stop_the_refresh_and_the_focus_keeps_its_row(site, page):
    site.configure()
    controls = Controls(site.project().store)
    for name in "bc":
        controls.pause(Pause(None, "main", name))
    page.clock.install()
    with serving(site.project()) as web:
        page.goto(str(web.base_url))
        buttons = page.get_by_role("button", name="Continue")
        buttons.last.focus()
        buttons.last.hover()
        controls.pause(Pause(None, "main", "a"))
        page.clock.fast_forward(10_000)
        expect(buttons).to_have_count(3)
        expect(buttons.last).to_be_focused()


@only_rq
def test_a_page_says_when_and_why_its_figures_are_old(site, page):
    site.configure()
    page.clock.install()
    with serving(site.project()) as web:
        page.goto(str(web.base_url))
        state, banner = page.locator("#live-state"), page.get_by_role("alert")
        page.get_by_role("button", name="Pause all").click()
        page.clock.fast_forward(15_000)
        expect(banner).to_contain_text("while a dialog is open, so these figures are old")
        expect(state).to_have_text("On hold")
        page.keyboard.press("Escape")
        page.mouse.move(0, 0)
        page.clock.fast_forward(3000)
        expect(banner).to_be_hidden()
        expect(state).to_have_text("Live")

        for refusal in [{"status": 302, "headers": {"Location": "/login"}}, {"status": 403}, {"status": 401}]:
            page.route("**/", lambda route, _, refusal=refusal: route.fulfill(**refusal))
            page.clock.fast_forward(3000)
            expect(banner).to_contain_text("Your sign-in has ended")
            expect(state).to_have_text("Not updating")
            page.unroute("**/")
            with page.expect_navigation():
                banner.get_by_role("link", name="Sign in again").click()
            expect(banner).to_be_hidden()


@only_rq
def test_a_double_click_retries_one_job(site, page):
    site.configure()
    project = site.project()
    site.send_many("quick", [["a"]] * 3)
    fail_waiting(project, ValueError())
    with serving(project) as web:
        page.goto(f"{web.base_url}/failed")
        retry = page.get_by_role("button", name="Retry", exact=True).first
        retry.dblclick()
        expect(page.get_by_role("status")).to_have_text("Queued 1 job again.")
        # A slow second click, which lands on the next page.
        retry.hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        page.get_by_role("link", name="Activity").click()
        expect(page.locator("tbody tr")).to_have_count(1)
    assert project.failed("main").count(Filter()) == 2


@only_rq
@pytest.mark.parametrize("device", [{"has_touch": True, "is_mobile": True, "viewport": {"width": 390, "height": 800}}])
def test_a_charts_reading_zoom_and_colours_outlast_a_refresh(site, page):
    def colours():
        markers = "rows => rows.map(row => [row.textContent, row.firstChild.style.borderColor])"
        return dict(page.locator(".chart").nth(1).locator(".u-legend th").evaluate_all(markers))

    def refresh():
        page.locator("#frame").evaluate("frame => frame.classList.add('old')")
        page.clock.fast_forward(10_000)
        expect(page.locator("#frame.old")).to_have_count(0)

    def reading_at(x):
        page.locator(".u-over").first.tap(position={"x": x, "y": 50})
        return reading.inner_text()

    site.configure()
    project = site.project()
    # "a" and "j" both come first to the same colour, so the server moves "j" when "a" joins.
    assert colours_of(["a"])["a"] == colours_of(["j"])["j"]
    for minutes in range(30, 0, -1):
        record_earlier(project, minutes * 60, *(JobRun("main", "q", job, "id", "done", 1, 0) for job in "jb"))
    page.clock.install()
    with serving(project) as web:
        page.goto(f"{web.base_url}/queues/main/q")
        reading, before = page.locator(".u-legend .u-value").first, colours()
        whole = reading_at(20)
        assert whole != "latest"
        record_earlier(project, 60, JobRun("main", "q", "a", "id", "done", 1, 0))
        refresh()
        expect(reading).to_have_text(whole)
        assert before.items() < colours().items()
        reading_at(120)
        page.get_by_role("button", name="Zoom in").tap()
        refresh()
        assert reading_at(20) != whole
        page.get_by_role("button", name="Whole span").tap()
        expect(page.get_by_role("button", name="Whole span")).to_be_hidden()


@only_rq
@pytest.mark.slow
def test_long_names_fit_a_phone(site, page):
    site.configure(max_processes=1)
    project, name = site.project(), "<b>" + "w" * 200
    site.send(f"jobs.{name}", name, queue=name)
    [id] = fail_waiting(project, ValueError(name), name, "in_doubt", (name,), name)
    site.send(f"jobs.{name}", name, queue=name)
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(project) as web:
        paths = ["/", "/jobs", f"/queues/main/{name}", f"/failed?queue={name}", f"/failed/job?connection=main&id={id}"]
        for path in [*paths, "/in-doubt", f"/job?id={id}", "/search?q=www"]:
            page.goto(f"{web.base_url}{path}")
            expect(page.locator("main")).to_contain_text(name)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_an_order_number_finds_its_job_in_every_state_and_leads_to_its_story(site, page):
    add_shop(site)
    site.configure(min_processes=2, max_processes=2)
    project = site.project()
    ids = {
        "Done": site.send("shop.charge", 48211),
        "Failed": site.send("shop.charge", 48212, "hunter2", "declined"),
        "Running": site.send("shop.charge", 48213, "", "gated"),
        "Held": send_later(site, "shop.charge", 48214),
        "Waiting": site.send("shop.charge", 48215, queue="other"),
    }
    site.start()
    until(lambda: site.tags("start", "48213") and len(Metrics(project).recent()) == 2)
    # Stored as a worker stores them; `make bench` runs as many for real.
    recorder = Recorder(project.store, project.config)
    for number in range(50_000):
        recorder.add(JobRun("main", "q", "shop.charge", str(uuid4()), "done", 0.1, 0, arguments=f"order={number}0"))
        if number % 5000 == 4999:
            until(recorder.flush)
    with serving(project) as web:
        page.goto(str(web.base_url))
        for number, (state, id) in enumerate(ids.items(), 48211):
            page.get_by_role("searchbox").first.fill(f"{number} ")
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_contain_text(str(number))
            expect(page.locator("tbody tr")).to_have_text([re.compile(f"{id}.*order={number}.*{state}", re.DOTALL)])
            page.get_by_role("link", name="shop.charge").click()
            expect(page.get_by_role("heading", level=1)).to_have_text(f"shop.charge {state}")
        site.raise_flag("fixed")
        page.goto(f"{web.base_url}/job?id={ids['Failed']}")
        expect(page.get_by_role("region", name="Timeline")).to_contain_text("ValueError: no card for ••••••")
        page.get_by_role("button", name="Retry").click()
        until(lambda: len(Metrics(project).recent(text=ids["Failed"])) == 2)
        page.reload()
        expect(page.get_by_role("region", name="Timeline")).to_contain_text(re.compile("Queued again.*Succeeded", re.S))
