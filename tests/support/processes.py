"""Finding a site's own processes by their titles, including those whose parent has been killed."""

import contextlib
import signal

import psutil

from support.site import gone, signal_all


def title(process):
    with contextlib.suppress(psutil.Error):
        text = " ".join(process.cmdline()).strip()
        return "watchbill: sidecar" if text.startswith("[celeryd") else text  # Celery names its node itself
    return ""


def processes_of(site, host=None):
    """What the site has started, known by its working folder, which nothing else has."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            ours = process.cwd() == str(site.folder) and not gone(process)
            if ours and (host is None or process.environ().get("WATCHBILL_HOST") == host):
                found.append(process)
    return found


def titled(processes, *words):
    """Those whose title says one of `words`: pool, sidecar, idle or running."""
    return [each for each in processes if title(each).rpartition(": ")[2].partition(" ")[0] in words]


def freeze(site, host=None):
    """Stop every process of a host, including any that is forked meanwhile."""
    frozen = set()
    while fresh := set(processes_of(site, host)) - frozen:
        signal_all(fresh, signal.SIGSTOP)
        frozen |= fresh
    return list(frozen)


def destroy(site, host=None):
    frozen = freeze(site, host)
    signal_all(frozen, signal.SIGKILL)
    return frozen
