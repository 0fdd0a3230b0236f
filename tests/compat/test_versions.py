"""A release of Celery or RQ outside the supported range is named, with the range and the way out."""

import importlib
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.waiting import until

from watchbill.adapters.loading.versions import check_version
from watchbill.core.errors import ConfigError

RANGES = {"celery": "Celery 5.4 to 5.7", "rq": "RQ 2 and 3"}
EXTRAS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def pretend(site, version):
    site.add_module("sitecustomize", f"import {site.framework}; {site.framework}.__version__ = {version!r}")
    site.configure(max_processes=1)


@pytest.mark.parametrize(
    "version", ["1.16.2", "2.0", "2.10.1", "3.9.0", "4.0.0b1", "5.3.6", "5.4.0", "5.7.12", "5.8.0rc1", "5.10.0", "6.0"]
)
def test_the_check_agrees_with_the_releases_that_are_tested(framework, version, monkeypatch):
    monkeypatch.setattr(importlib.import_module(framework), "__version__", version)
    assert not Requirement(EXTRAS[framework][0]).specifier  # a bound would replace the release that a project has
    [tested] = [needed for needed in map(Requirement, EXTRAS["demo"]) if needed.name == framework]
    if tested.specifier.contains(version, prereleases=True):
        check_version(framework)
    else:
        with pytest.raises(ConfigError, match=f"{framework} {version} is not supported.*{RANGES[framework]}"):
            check_version(framework)


def test_the_override_turns_the_refusal_into_a_warning(framework, monkeypatch, caplog):
    monkeypatch.setattr(importlib.import_module(framework), "__version__", "9.0.0")
    monkeypatch.setenv("WATCHBILL_ANY_VERSION", "1")
    check_version(framework)
    assert RANGES[framework] in caplog.text


def test_run_refuses(site):
    pretend(site, "1.2.3")
    answer = site.run("watchbill", "run")
    assert answer.returncode == 2
    assert f"{site.framework} 1.2.3 is not supported" in answer.stderr
    assert "watchbill watch" in answer.stderr
    assert "pip install" not in answer.stderr
    assert "Traceback" not in answer.stderr


def test_watching_goes_on_and_names_the_broker_without_its_password(site):
    pretend(site, "1.2.3")
    site.redis.execute_command("ACL", "SETUSER", "ann", "on", ">hunter2", "~*", "&*", "+@all")
    site.celery_conf["broker_url"] = site.url = site.url.replace("://", "://ann:hunter2@")
    site.configure()
    site.send("quick", "waits")
    watch, status = site.spawn("watchbill", "watch"), site.run("watchbill", "status")
    until(lambda: "The broker of main" in site.log(watch) or watch.poll() is not None)
    assert (watch.poll(), status.returncode) == (None, 0)
    for said in (site.log(watch), status.stdout + status.stderr):
        assert f"The broker of main is {site.url.partition('@')[2]}" in said
        assert "hunter2" not in said


def test_a_users_own_worker_refuses_and_a_producer_only_warns(site):
    if site.framework == "celery":
        site.add_module("installing", "import watchbill, celery_site; watchbill.install(celery_site.app)")
    pretend(site, "9.0.0")
    worker = site.stock_worker(*(["-w", "watchbill.adapters.rq.Worker"] if site.framework == "rq" else []))
    install = "import celery_site" if site.framework == "celery" else "import watchbill; watchbill.install()"
    producer = site.run("python", "-c", install)
    assert producer.returncode == 0
    assert RANGES[site.framework] in producer.stderr
    assert worker.wait(60) == 1
    assert f"watchbill: {site.framework} 9.0.0 is not supported" in site.log(worker)
    assert "Traceback" not in site.log(worker)


@pytest.mark.parametrize(("extra", "pinned"), [("celery", "5.2.7"), ("rq", "1.15.1")])
def test_installing_keeps_the_projects_own_release(extra, pinned):
    [wanted] = [each for each in map(Requirement, EXTRAS[extra]) if each.name == extra]
    assert pinned in wanted.specifier
