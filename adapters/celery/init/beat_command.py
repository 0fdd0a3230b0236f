"""Carrying `celery beat` and `celery worker --beat` over, where that cannot send a job twice."""

from collections.abc import Iterator
from itertools import dropwhile

from watchbill.adapters.celery.schedules.classes import KNOWN, PLAIN, canonical
from watchbill.adapters.loading.versions import installed
from watchbill.adapters.scanning.found import Found
from watchbill.adapters.scanning.options import Options, after, parse
from watchbill.adapters.scanning.shell import Command


def beats(command: Command) -> Iterator[Options]:
    for _, words in after(command, "celery") if installed("celery") and "beat" in command.words else ():
        from celery.bin.beat import beat
        from celery.bin.celery import celery

        leading = parse(command, words, celery.params, stop=True)
        action, *rest = list(dropwhile(lambda word: word.startswith("-"), leading.rest)) or [""]
        if action == "beat":
            options = parse(command, rest, [*celery.params, *beat.params])
            options.given = leading.given | options.given
            yield options
            return


def embedded(worker: Options) -> Options | None:
    """Takes a worker's options for beat from it."""
    given = {flag: value for flag in ("--beat", "--scheduler", "--schedule-filename") if (value := worker.raw(flag))}
    return Options(worker.command, given, []) if "--beat" in given else None


def carry_over(found: Found, senders: list[Options], configured: str | None, *, named_by_user: bool) -> None:
    """`configured` is the application's beat_scheduler, if it could be read.

    A beat inside a worker ends with that worker. One that runs by itself would go on, unless the user has named it.
    """
    if not senders:
        return
    apart = [each for each in senders if "--beat" not in each.given and not named_by_user]
    replaced = [each for each in senders if named_by_user or each.command.deployment in found.deployments]
    first = (apart or replaced or senders)[0]
    given = "--scheduler" in first.given
    scheduler = canonical(named) if (named := first.text("--scheduler") if given else configured) else None
    where = first.command.where
    # With a library installed that beat may have been told to use, the default must be spelled out.
    if given or (scheduler == PLAIN and (installed("django_celery_beat") or installed("redbeat"))):
        found.table["beat_scheduler"] = scheduler
    if scheduler not in KNOWN:
        why = f"Watchbill cannot take the place of {scheduler or 'a scheduler class that is not known here'}"
        found.notes.append(f"Not carried over from {where}: beat. {why}, so run `celery beat` by itself.")
    elif apart or not replaced:
        found.notes.append(
            f"Left `celery beat` in {where} as it is, and its entries are watched. To have `watchbill run` send them, "
            "remove that command and set scheduler = true. With both, each job would run twice."
        )
    else:
        found.table["scheduler"] = True
        found.notes.append(
            f"Set scheduler = true in place of the beat in {where}. Stop that, and any other, before `watchbill run`."
        )
