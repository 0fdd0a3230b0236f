"""A shop whose jobs take an order number, and the search as a command would make it."""

from watchbill.adapters.loading.signatures import masker_for
from watchbill.adapters.search.finding import Search
from watchbill.core.waits import read_status

_JOBS = """
    import jobs

    def charge(order, password="", mode="quick"):
        if mode == "declined" and not jobs.flag("fixed"):
            raise ValueError(f"no card for {password}")
        getattr(jobs, "quick" if mode == "declined" else mode)(str(order))

    def receipt(order):
        jobs.quick(f"receipt{order}")
"""
_PARENT = {
    "celery": """
    from celery_site import app

    charge, receipt = app.task(charge), app.task(receipt)

    @app.task
    def checkout(order):
        receipt.apply_async([order], queue="q")
""",
    "rq": """
    def checkout(order):
        from rq import Queue, get_current_job

        job = get_current_job()
        Queue("q", connection=job.connection).enqueue(receipt, order, depends_on=job)
""",
}


def add_shop(site):
    site.add_module("shop", _JOBS + _PARENT[site.framework])


def searching(project, **options):
    return Search(project, masker_for(project.config), read_status(project).queues, **options)


def found(project, text):
    """The state of each job that matches, by its id."""
    return {job.id: job.state for job in searching(project).find(text, 1000).jobs}


def send_later(site, job, *args):
    if site.framework == "celery":
        return site.send(job, *args, countdown=3600)
    from datetime import timedelta

    return site.queue().enqueue_in(timedelta(hours=1), job, *args).id
