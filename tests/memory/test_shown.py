"""What the commands, the pages, Prometheus and the doctor say of memory and of large or secret payloads."""

from support.failing import Failing, text_of
from support.looking import only_celery
from support.web import fail_waiting, serving

from watchbill.adapters.doctor import memory
from watchbill.adapters.doctor.examination import examine
from watchbill.core.ledger import Holds, Terms


def findings(site):
    return {finding.code: finding for finding in examine(site.project())}


@only_celery
def test_evictions_are_shown_everywhere(site):
    site.configure("[failed]\nmax_mb = 0.25")
    listed = Failing(site.project(), max_mb=0.25)
    for n in range(5):
        listed.add(str(n), argument=text_of(70_000))
    said = "evicted 3 jobs by max_mb (256 kB)"
    assert said in site.run("watchbill", "failed", "list").stdout
    assert said in findings(site)["failed_list"].message
    with serving(site.project()) as web:
        assert said in web.get("/failed").text
        assert 'watchbill_failed_evicted_total{connection="main",limit="max_mb"} 3.0' in web.get("/metrics").text

    listed.add("crashed", "crashed", text_of(300_000))
    found = findings(site)
    assert (found["failed_list"].severity, found["crashed_jobs"].severity) == ("error", "warning")


@only_celery
def test_the_doctor_tells_our_share_from_a_sample_and_counts_missing_records(site, monkeypatch):
    site.configure()
    site.redis.mset({f"{owner}:{n}": "x" * 950 for owner in ("watchbill", "cache", "other") for n in range(3000)})
    real = site.redis.memory_usage("watchbill:1000") * 3000
    monkeypatch.setattr(memory, "SAMPLE", 3000)
    monkeypatch.setattr(memory, "size", lambda amount: f"<{amount}>")
    holds = Holds(site.project().ledger("main"))
    holds.add("q", "q", b"lost", Terms("lost", "job", "countdown", due=1))
    site.redis.delete(f"{holds.ledger.prefix}hold:lost")
    holds.promote("q")
    site.send("quick", "a")
    found = findings(site)
    assert 0.8 < int(found["memory_share"].message.partition("<")[2].partition(">")[0]) / real < 1.2
    assert found["missing_records"].message.startswith("1 job of q")

    site.redis.execute_command("ACL SETUSER default -memory")
    site.redis.config_set("maxmemory", "100mb")
    assert "failed lists alone" in findings(site)["memory_share"].message


def test_a_secret_argument_is_masked_unless_it_is_asked_for(site):
    site.add_module("accounts", "def login(user, password): pass")
    site.configure()
    site.send("accounts.login", "ann", "hunter2")
    [id] = fail_waiting(site.project(), ValueError("password=hunter2"), reason="in_doubt", key="login:ann:hunter2")
    shown = str(site.ask("failed", "show", id))
    assert "login:ann:" in shown
    assert "hunter2" not in shown + str(site.ask("failed", "list"))
    assert "hunter2" in str(site.ask("failed", "show", id, "--reveal")["payload"])
    with serving(site.project()) as web:
        for path in ["/failed", "/in-doubt", f"/failed/job?connection=main&id={id}"]:
            page = web.get(path).text
            assert id in page
            assert "hunter2" not in page


def test_the_jobs_page_names_a_huge_job_and_reads_only_its_start(site):
    site.configure()
    site.send("quick", text_of(4_000_000))
    with serving(site.project()) as web:
        before = site.redis.info("stats")["total_net_output_bytes"]
        page = web.get("/jobs?queue=q").text
    assert site.redis.info("stats")["total_net_output_bytes"] - before < 200_000
    assert "jobs.quick</a>" in page
    assert "The start of a job of" in page
