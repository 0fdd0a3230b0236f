"""Default timeouts for the HTTP calls that jobs make, and a record of the slow ones."""

import threading

from watchbill.adapters.loading.patching import on_import
from watchbill.adapters.outgoing import for_httpx, for_urllib3, jobs
from watchbill.adapters.outgoing.jobs import watching as watching
from watchbill.core.config.jobs import Outgoing

_lock = threading.Lock()
_PATCHES = {
    "urllib3": for_urllib3.patch_urllib3,
    "requests": for_urllib3.patch_requests,
    "httpx": for_httpx.patch_httpx,
    "httpcore._backends.sync": for_httpx.patch_sockets,
    "httpcore._backends.anyio": for_httpx.patch_sockets,
    "httpcore._backends.trio": for_httpx.patch_sockets,
}


def install(settings: Outgoing) -> None:
    """Cover each client as the application imports it. Calling this again only changes the settings."""
    with _lock:
        first = jobs.settings is None
        jobs.settings = settings
    if first:
        jobs.follow_threads()
        for module, patch in _PATCHES.items():
            on_import(module, patch, "Outgoing calls are not watched")
