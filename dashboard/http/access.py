"""Who may look, who may change things, and whether a change came from our own pages."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from watchbill.dashboard.http.messages import Request


@dataclass(frozen=True, kw_only=True)
class Access:
    """What an `authorize` callback may return to name the user in the activity log."""

    user: str | None = None
    read_only: bool = False


Verdict = Access | bool | Literal["read"] | None


def granted(verdict: object) -> Access | None:
    """Read the answer of an `authorize` callback. Nothing is let in for being merely true, as a coroutine is."""
    if isinstance(verdict, Access):
        return verdict
    if not verdict:
        return None
    if verdict in (True, "read"):
        return Access(read_only=verdict == "read")
    raise TypeError(f'authorize must return True, False, "read" or an Access, not this {type(verdict).__name__}')


def is_cross_site(request: Request, public_url: str | None) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers leave that header out over plain HTTP, but send Origin with every POST. With neither, it is a script.
    origin = request.headers.get("origin")
    if origin is None:
        return False
    ours = [request.headers.get("host"), public_url and urlsplit(public_url).netloc]
    return origin.partition("://")[2].lower() not in [host.lower() for host in ours if host]
