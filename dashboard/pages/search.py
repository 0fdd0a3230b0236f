"""The one search, and the page of one job."""

from http import HTTPStatus

from watchbill.adapters.search.finding import QUICK, Search
from watchbill.core.operations import failures
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.overview import reading
from watchbill.dashboard.views.page_context import Page, PageContext

MOST = 100
FURTHER = 15  # seconds, for a person who has asked to look further


def searching(context: PageContext) -> Search:
    seconds = FURTHER if "further" in context.fields else QUICK
    return Search(context.project, context.masker, reading(context).queues, seconds)


def search(context: PageContext) -> Page:
    text, finder = context.fields.get("q", "").strip(), searching(context)
    results = finder.find(text, MOST) if text else None
    return Page("search.html", {"text": text, "results": results, "reach": finder.history.reach_in_words()})


def job(context: PageContext) -> Page:
    finder = searching(context)
    # The history may have jobs of a connection that has since been renamed.
    story, children = finder.story(context.fields["id"], context.fields.get("connection"))
    if not story and not children.out_of_time:
        words = ["No job was found with this id.", finder.history.reach_in_words(), *children.gaps]
        raise Refusal(HTTPStatus.NOT_FOUND, " ".join(words))
    failure, traceback = None, ""
    if story and story.job.state == "failed" and story.job.connection in context.project.connections:
        listed = context.project.failed(story.job.connection)
        if (found := listed.get(story.job.id)) and (details := listed.details(found.id)):
            failure, traceback = failures.masked(context.project, context.masker, found), details[0]
    return Page("job.html", {"story": story, "children": children, "failure": failure, "traceback": traceback})
