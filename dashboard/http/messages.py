"""Requests and responses that belong to no web framework."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl

MAX_FORM_BYTES = 64 * 1024
MAX_FIELDS = 50

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # Under "no-referrer" browsers send `Origin: null`, which the cross-site check would refuse.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Refusal(Exception):
    """Ends a request with this status, and a message for the user."""

    def __init__(self, status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}

    def response(self) -> "Response":
        return Response.of(f"{self}\n", "text/plain", self.status, self.headers)


class Fields(dict[str, str]):
    """A query string or a form. An empty field is a missing one."""

    @classmethod
    def parse(cls, encoded: str, never_blank: Collection[str] = ()) -> "Fields":
        try:
            pairs = parse_qsl(encoded, keep_blank_values=True, max_num_fields=MAX_FIELDS)
        except ValueError:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"A request may have at most {MAX_FIELDS} fields.") from None
        for name, value in pairs:
            if name in never_blank and not value:
                raise Refusal(HTTPStatus.BAD_REQUEST, f"The field {name} is empty, so nothing was changed.")
        # What is typed or pasted often has a space at one end.
        trimmed = ((name, value.strip() if name == "q" else value) for name, value in pairs)
        return cls(pair for pair in trimmed if pair[1])

    def __missing__(self, name: str) -> str:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The field {name} is missing.")

    def number(self, name: str, most: float = 1e12) -> float | None:
        if name not in self:
            return None
        try:
            value = float(self[name])
        except ValueError:
            value = math.nan
        if not 0 <= value <= most:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"The field {name} must be a number from 0 to {most:,.0f}.")
        return value

    def count(self, name: str, most: float = 1e9) -> int:
        value = self.number(name, most) or 0
        if value != int(value):
            raise Refusal(HTTPStatus.BAD_REQUEST, f"The field {name} must be a whole number.")
        return int(value)


@dataclass(frozen=True)
class Request:
    method: str
    prefix: str  # where the dashboard is mounted: decoded, with no slash at the end
    path: str  # the rest, decoded, beginning with a slash
    query: str
    headers: Mapping[str, str]  # by lower-case name
    form: str = ""  # URL-encoded
    client: str = ""


@dataclass(frozen=True)
class Response:
    status: HTTPStatus
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=HEADERS.copy)

    @classmethod
    def of(
        cls, text: str, kind: str, status: HTTPStatus = HTTPStatus.OK, headers: Mapping[str, str] | None = None
    ) -> "Response":
        body = text.encode(errors="backslashreplace")
        return cls(status, body, {**HEADERS, "Content-Type": f"{kind}; charset=utf-8", **(headers or {})})

    @classmethod
    def json(cls, value: object, status: HTTPStatus = HTTPStatus.OK) -> "Response":
        return cls.of(json.dumps(value), "application/json", status)

    @classmethod
    def redirect(cls, location: str) -> "Response":
        return cls(HTTPStatus.SEE_OTHER, headers={**HEADERS, "Location": location})
