"""A config with its connections resolved: what every command and worker starts from."""

from functools import cached_property

from redis import Redis, RedisError

from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.ledger import FailedJobs, Ledger
from watchbill.core.local_store.endpoint import LocalStore
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.store import Store, check_format


class Project:
    """Opens no connection until one is used."""

    def __init__(
        self, config: Config, connections: dict[str, Connection], timeout: float = 5, store_of: "Project | None" = None
    ) -> None:
        self.config = config
        self.connections = connections
        self.timeout = timeout
        self._store_of = store_of or self
        self._ledgers: dict[str, Ledger] = {}

    @cached_property
    def store(self) -> Store:
        return Store(self._store_of._store_endpoint(), self.config.store.namespace, self.timeout)

    @property
    def has_store(self) -> bool:
        """If not, `store` is one on this host alone, which serves only to watch."""
        return bool(self.config.store.url) or any(each.has_redis for each in self._store_of.connections.values())

    def ledger(self, connection: str) -> Ledger:
        if connection not in self._ledgers:
            resolved = self.connections[connection]
            address, namespace = resolved.ledger_address, self.config.store.namespace
            if not resolved.has_redis:
                address = address._replace(endpoint=self.store.endpoint)
            redis = address.endpoint.connect(self.timeout)
            self._ledgers[connection] = Ledger(
                address, resolved.transport, resolved.messages, redis, namespace, resolved.broker
            )
        return self._ledgers[connection]

    def redis(self, connection: str) -> Redis:
        return self.ledger(connection).redis

    def failed(self, connection: str) -> FailedJobs:
        return FailedJobs(self.ledger(connection), self.config.failed, connection, self.config.dashboard.secret_names)

    def check(self) -> None:
        """Raise a WatchbillError unless every Redis answers, and holds state that this release can read."""
        servers = [self.ledger(name) for name, each in self.connections.items() if each.has_redis]
        places = [*((each.address.endpoint, each.redis) for each in servers), (self.store.endpoint, self.store.redis)]
        down: dict[str, UnreachableError] = {}
        for endpoint, redis in places:
            if str(endpoint) in down:
                continue
            try:
                endpoint.check()
                check_format(redis, self.store.namespace)
            except UnreachableError as error:
                down[str(endpoint)] = error  # a command that can do without this one must still not misread the others
        if down:
            raise next(iter(down.values()))

    def _store_endpoint(self) -> Endpoint:
        if self.config.store.url:
            return Endpoint.from_url(self.config.store.url)
        endpoints = [each.ledger_address.endpoint for each in self.connections.values() if each.has_redis]
        if not endpoints:
            return LocalStore.of(min(each.ledger_address.scope for each in self.connections.values()))
        servers = sorted({endpoint.server for endpoint in endpoints})
        if len(servers) > 1:
            raise ConfigError(
                f"The connections use different Redis servers ({', '.join(servers)}). "
                "Set [store] url to the one that should hold fleet-wide state."
            )
        by_db = {endpoint.db: endpoint for endpoint in endpoints}
        if len(by_db) > 1:
            # Stay where the state already is: adding a connection must not orphan idempotency keys.
            for db in sorted(by_db):
                try:
                    with by_db[db].connect(self.timeout) as redis:
                        if redis.exists(f"{self.config.store.namespace}:store"):
                            return by_db[db]
                except RedisError as error:
                    raise UnreachableError(by_db[db].explain(error)) from None
        return by_db[min(by_db)]
