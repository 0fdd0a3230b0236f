"""The [dashboard] table."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from watchbill.core.config.values import Name, Table


class DashboardSettings(Table):
    url: str | None = None  # where people reach it; alerts link there
    password: str | None = Field(default=None, repr=False)
    read_only: bool = False
    hide_arguments: bool = False
    secret_names: tuple[Name, ...] = ()  # more argument names to mask

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        if not url:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError('write an address such as "https://ops.example.com/watchbill", with no login or query')
        return url.rstrip("/")
