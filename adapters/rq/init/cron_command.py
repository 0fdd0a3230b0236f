"""Carrying `rq cron` over. It runs by itself and would go on sending, so only a command that the user names is."""

from collections.abc import Iterator

from watchbill.adapters.rq.init import rq_command
from watchbill.adapters.scanning.found import Found
from watchbill.adapters.scanning.options import Options, after, parse
from watchbill.adapters.scanning.shell import Command


def crons(command: Command) -> Iterator[Options]:
    for _, words in after(command, "rq", "rq.cli", "manage.py", "django-admin", "django"):
        if words[:1] in (["cron"], ["rqcron"]):
            import click

            flags = ["--url -u", "--config -c", "--path -P", "--logging-level -l", "--settings", "--pythonpath"]
            yield parse(command, words[1:], [click.Option(each.split()) for each in flags])
            return


def carry_over(found: list[Found], crons: list[Options], *, named_by_user: bool) -> None:
    for options in crons if found else ():
        where, url = options.command.where, rq_command.url(options)
        file = options.resolved("its config", options.rest[0]) if len(options.rest) == 1 else None
        fitting = [each for each in found if url in (None, each.table.get("url"))]
        if named_by_user and file and len(crons) == len(fitting) == 1:
            fitting[0].table |= {"scheduler": True, "cron": file}
            note = "Set scheduler = true in place of `rq cron`. Stop that, and any other, before `watchbill run`."
        else:
            note = (
                f"Left `rq cron` in {where} as it is, and its entries are watched. To have `watchbill run` send them, "
                f'remove that command, and set scheduler = true and cron = "{file or "FILE"}". '
                "With both, each job would run twice."
            )
        (fitting or found)[0].notes.append(note)
