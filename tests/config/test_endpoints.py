"""Every way to name a Redis, from a URL, a Celery app and RQ_QUEUES, against real servers."""

import pickle
import socket
import ssl
from urllib.parse import quote

import pytest
from celery import Celery
from hypothesis import given
from hypothesis import strategies as st
from redis import RedisError
from redis.credentials import CredentialProvider
from support.servers import PASSWORD, guarded_server, sentinel, server_that_says
from support.waiting import until

from watchbill.adapters.celery.transports.redis.address import endpoint_of, point_at
from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer, embedded_binary, free_port

LOGIN = f"app:{quote(PASSWORD, safe='')}@"
SENTINEL = "master_name=primary&sentinel_password=watchword"
URLS = [
    "redis://{login}127.0.0.1:{port}/3",
    "redis://app:{password}@127.0.0.1:{port}/3",
    "valkey://{login}127.0.0.1:{port}?db=3&decode_responses=True&protocol=3&socket_timeout=1",
    "rediss://{login}127.0.0.1:{tls_port}/3?ssl_ca_certs={cert}&ssl_cert_reqs=CERT_REQUIRED",
    "rediss://{login}127.0.0.1:{tls_port}/3?ssl_cert_reqs=none",
    "unix://{login}{socket}?db=3",
    "redis+socket://{login}{socket}?virtual_host=3",
    "sentinel://{login}127.0.0.1:{dead},127.0.0.1:{sentinel}/3?" + SENTINEL,
    "sentinel://{login}127.0.0.1:{dead}/3;sentinel://{login}127.0.0.1:{sentinel}/3?" + SENTINEL,
]


class Provider(CredentialProvider):
    def get_credentials(self):
        return "app", PASSWORD


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with guarded_server(folder) as server, sentinel(folder, server.port) as port, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        yield {
            **vars(server),
            "sentinel": port,
            "dead": refusing.getsockname()[1],
            "login": LOGIN,
            "password": PASSWORD,
        }


def login_of(endpoint):
    """The user and the database that the server sees, after the endpoint has been to another process."""
    endpoint = pickle.loads(pickle.dumps(endpoint))
    endpoint.check()
    with endpoint.connect() as client:
        assert client.echo("bytes") == b"bytes"
        seen = client.client_info()
    return seen["user"], seen["db"]


@pytest.mark.parametrize("url", URLS)
def test_a_url_reaches_its_database_as_its_user(at, url):
    endpoint = Endpoint.from_url(url.format(**at))
    assert login_of(endpoint) == ("app", 3)
    assert "p@ss" not in f"{endpoint} {endpoint!r}"


@pytest.mark.parametrize("url", URLS)
def test_an_app_can_be_pointed_at_any_url(at, url):
    endpoint = Endpoint.from_url(url.format(**at))
    with Celery(set_as_current=False) as app:
        point_at(app, endpoint)
        with app.connection_for_write() as connection:
            seen = connection.default_channel.client.client_info()
    assert (seen["user"], seen["db"]) == ("app", 3)


def celery_settings(at):
    plain, tls = (f"://{LOGIN}127.0.0.1:{at[port]}/3" for port in ("port", "tls_port"))
    sentinels = [f"sentinel://{LOGIN}127.0.0.1:{at[port]}/3" for port in ("dead", "sentinel")]
    master = {"broker_transport_options": {"master_name": "primary", "sentinel_kwargs": {"password": "watchword"}}}
    verified = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_ca_certs": str(at["cert"])}
    return [
        {"broker_url": f"redis{plain}"},
        {"broker_url": [f"redis{plain}", f"redis://127.0.0.1:{at['dead']}"]},
        {"broker_url": f"redis://127.0.0.1:{at['dead']}", "broker_read_url": f"redis{plain}"},
        {"broker_url": f"redis://127.0.0.1:{at['port']}/3", "broker_user": "app", "broker_password": PASSWORD},
        {"broker_url": f"redis{tls}", "broker_use_ssl": verified},
        {"broker_url": f"rediss{tls}"},
        {"broker_url": f"rediss{tls}?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={at['cert']}"},
        {"broker_url": f"redis+socket://{LOGIN}{at['socket']}?virtual_host=3"},
        {"broker_url": ";".join(sentinels), **master},
        {"broker_url": sentinels, **master},
    ]


@pytest.mark.parametrize("case", range(10))
def test_a_celery_app_gives_its_broker(at, case):
    app = Celery(set_as_current=False, changes=celery_settings(at)[case])
    assert login_of(endpoint_of(app)) == ("app", 3)


def test_a_credential_provider_is_asked_at_each_connection(at):
    url = f"redis://127.0.0.1:{at['port']}/3?credential_provider={__name__}:Provider"
    assert login_of(Endpoint.from_url(url)) == ("app", 3)
    assert login_of(endpoint_of(Celery(broker=url, set_as_current=False))) == ("app", 3)


def test_rq_queues_are_read_in_every_spelling(at, folder):
    login = f'"USERNAME": "app", "PASSWORD": {PASSWORD!r}'
    folder.django(f"""
        import threading
        from redis.credentials import CredentialProvider

        class Provider(CredentialProvider):
            def __init__(self):
                self.lock = threading.Lock()
            def get_credentials(self):
                return "app", {PASSWORD!r}

        host = {{"HOST": "127.0.0.1", "PORT": "{at["port"]}"}}
        CACHES = {{"c": {{"LOCATION": "redis://app@127.0.0.1:{at["port"]}/4", "OPTIONS": {{{login}}}}}}}
        RQ_QUEUES = {{
            "host": {{**host, "DB": 1, {login}}},
            "url": {{"URL": "rediss://{LOGIN}127.0.0.1:{at["tls_port"]}", "DB": 2, "SSL_CERT_REQS": None}},
            "socket": {{"UNIX_SOCKET_PATH": "{at["socket"]}", "DB": 3}},
            "cache": {{"USE_REDIS_CACHE": "c"}},
            "sentinel": {{
                "SENTINELS": [("127.0.0.1", {at["sentinel"]})], "MASTER_NAME": "primary", "DB": 5, {login},
                "SENTINEL_KWARGS": {{"password": "watchword"}},
            }},
            "provider": {{**host, "DB": 6, "REDIS_CLIENT_KWARGS": {{"credential_provider": Provider()}}}},
        }}
    """)
    names = ["host", "url", "socket", "cache", "sentinel", "provider"]
    folder.write({"watchbill.toml": "".join(f'connections.{n} = {{adapter="rq", queues=["{n}"]}}\n' for n in names)})
    seen = folder.evaluate("[broker(name).endpoint.connect().client_info() for name in config.connections]")
    users = ["app", "app", "default", "app", "app", "app"]
    assert [(one["db"], one["user"]) for one in seen] == list(enumerate(users, 1))


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("redis://:hunter2@127.0.0.1:{dead}", "127.0.0.1:{dead}.*refused"),
        ("redis://app:hunter2@127.0.0.1:{port}", "authentication failed"),
        ("rediss://:hunter2@127.0.0.1:{tls_port}", "certificate verify failed"),
        ("rediss://:hunter2@127.0.0.1:{tls_port}?ssl_ca_certs={cert}.absent", "No such file"),
        ("redis://127.0.0.1:{port}/99", "DB index"),
        ("sentinel://127.0.0.1:{sentinel}?master_name=primary&sentinel_password=hunter2", "no Sentinel among"),
    ],
)
def test_an_unreachable_server_is_named_without_its_password(at, url, said):
    with pytest.raises(UnreachableError, match=said.format(**at)) as raised:
        Endpoint.from_url(url.format(**at)).check()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("amqp://guest:hunter2@rabbit//", "RabbitMQ"),
        ("pyamqp://guest:hunter2@rabbit//", "RabbitMQ"),
        ("sqs://key:hunter2@", "SQS"),
        ("rediscluster://:hunter2@a:1", "Redis Cluster"),
        ("redis+cluster://:hunter2@a:1", "Redis Cluster"),
        ("memory://", "memory://"),
        ("sentinel://:hunter2@a:1", "master_name"),
        ("redis://:hunter2@a:1/zero", "DB is a number"),
        ("redis://a:hunter2", "DB is a number"),
    ],
)
def test_other_brokers_and_broken_urls_are_refused_by_name(url, said):
    for read in (Endpoint.from_url, lambda url: endpoint_of(Celery(broker=url, set_as_current=False))):
        with pytest.raises(ConfigError, match=said) as raised:
            read(url)
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("db", [0, 1])
def test_a_server_in_cluster_mode_is_refused(tmp_path, db):
    with RedisServer(tmp_path, "--cluster-enabled", "yes", "--cluster-port", str(free_port())) as cluster:
        endpoint = Endpoint.from_url(f"redis://127.0.0.1:{cluster.port}/{db}")
        with pytest.raises(ConfigError, match="Redis Cluster"):
            endpoint.check()


def test_a_sentinel_is_not_taken_for_the_server(at):
    with pytest.raises(ConfigError, match="is a Sentinel"):
        Endpoint.from_url(f"redis://:watchword@127.0.0.1:{at['sentinel']}").check()


def test_a_redis_before_6_2_is_refused():
    with server_that_says(b"redis_version:6.0.16") as url, pytest.raises(ConfigError, match=r"6\.0\.16.*6\.2"):
        Endpoint.from_url(url).check()
    with server_that_says(b"redis_version:10.0.0") as url:
        Endpoint.from_url(url).check()


def test_valkey_is_accepted(tmp_path):
    with RedisServer(tmp_path, binary=embedded_binary()) as valkey:
        assert valkey.client.info()["server_name"] == "valkey"
        assert login_of(Endpoint.from_url(valkey.url)) == ("default", 0)


def test_connecting_sends_no_handshake(server):
    server.client.config_resetstat()
    before = server.client.info("stats")["total_commands_processed"]
    Endpoint.from_url(server.url).connect().ping()
    stats = server.client.info("stats")
    assert (stats["total_commands_processed"] - before, stats["total_error_replies"]) == (2, 0)  # our INFO, and PING


def test_a_connection_that_the_server_closed_is_replaced(server):
    client = Endpoint.from_url(server.url).connect()
    server.client.client_kill_filter(_id=client.client_id())
    until(lambda: len(server.client.client_list()) == 1)
    assert client.incr("n") == 1


def test_a_command_whose_answer_is_lost_is_not_sent_again(server):
    client = Endpoint.from_url(f"{server.url}?retry_on_timeout=true").connect(timeout=0.2)
    with pytest.raises(RedisError):
        client.blpop(["empty"], 0)
    assert until(lambda: server.client.info("commandstats").get("cmdstat_blpop"))["calls"] == 1


@given(st.text(st.characters(min_codepoint=32, max_codepoint=255, exclude_characters="%"), min_size=1))
def test_a_password_is_read_with_or_without_escaping(password):
    for written in (password, quote(password, safe="")):
        endpoint = Endpoint.from_url(f"redis://user:{written}@[::1]:7000/2")
        assert endpoint.options == {"host": "::1", "port": 7000, "db": 2, "username": "user", "password": password}


def test_localhost_and_its_address_are_one_server():
    assert Endpoint.from_url("redis://localhost").server == Endpoint.from_url("redis://127.0.0.1:6379/1").server
