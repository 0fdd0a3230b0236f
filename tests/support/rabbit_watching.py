"""Watching a site whose broker is RabbitMQ, from the test's own process."""

from support.waiting import until
from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import load_config
from watchbill.core.waits import Sampler


def configure(site, url, extra="", *, store=True, **connection):
    """By URL alone. With `store`, the site's Redis is the store."""
    keys = "".join(f"{key} = {value!r}\n" for key, value in {"url": url, **connection}.items())
    stored = f'[store]\nurl = "{site.url}"\n' if store else ""
    (site.folder / "watchbill.toml").write_text(f'[connections.main]\nadapter = "celery"\n{keys}{stored}{extra}')


class RabbitWatcher:
    def __init__(self, site, url, extra="", **connection):
        configure(site, url, extra, **connection)
        self.project = open_project(load_config(site.folder / "watchbill.toml"))
        self.sampler = Sampler(self.project)

    def sample(self):
        self.status = self.sampler.sample()
        assert not self.status.unreachable
        return {row.queue: row for row in self.status.queues}

    def row_when(self, condition, queue="q"):
        """The first row of the queue for which `condition` holds."""
        return until(lambda: (row := self.sample().get(queue)) and condition(row) and row, step=0.2)
