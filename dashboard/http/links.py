"""Addresses of the dashboard's pages, wherever it is mounted."""

from urllib.parse import quote, urlencode


class Links:
    def __init__(self, prefix: str) -> None:
        self.root = quote(prefix)

    def __call__(self, path: str, /, **query: object) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return f"{self.root}{quote(path)}{'?' if given else ''}{urlencode(given, errors='replace')}"

    def job(self, connection: str, id: str) -> str:
        return self("/job", connection=connection, id=id)

    def queue(self, connection: str, queue: str, **query: object) -> str:
        # Browsers, proxies and routers rewrite or refuse dots, slashes and control characters in a path.
        if all(name.isprintable() and name.strip(".") and not set(name) & set("/\\") for name in (connection, queue)):
            return self(f"/queues/{connection}/{queue}", **query)
        return self("/queue", connection=connection, queue=queue, **query)
