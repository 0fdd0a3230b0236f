"""Reading a RabbitMQ address as Celery reads it, and naming what is wrong with one."""

import ssl

import pytest
from celery import Celery
from support.rabbitmq import PASSWORD, USER

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress, address_of, point_at, uses_amqp
from watchbill.adapters.celery.transports.amqp.management import Management
from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.redis.private_server import free_port


def app_with(**settings):
    app = Celery(set_as_current=False)
    app.conf.update(settings)
    return app


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({}, "localhost:5672 (vhost /)"),
        ({"broker_url": "pyamqp://u:hunter2@mq//"}, "mq:5672 (vhost /)"),
        ({"broker_url": "amqp://u:hunter2@[::1]:7/a%2Fb"}, "[::1]:7 (vhost a/b)"),
        ({"broker_url": "amqps://u:hunter2@mq/shop"}, "mq:5671 (vhost shop)"),
        ({"broker_url": "amqp://mq", "broker_use_ssl": True, "broker_vhost": "v"}, "mq:5671 (vhost v)"),
        ({"broker_url": "amqp://u:hunter2@a/v;amqp://u:hunter2@b/v"}, "a:5672, b:5672 (vhost v)"),
        ({"broker_url": ["amqp://a", "amqp://b:1"]}, "a:5672, b:1 (vhost /)"),
        ({"broker_url": "redis://a", "broker_read_url": "amqp://b"}, "b:5672 (vhost /)"),
    ],
)
def test_the_address_is_the_one_that_workers_read_from(settings, shown):
    app = app_with(**settings)
    assert uses_amqp(app)
    assert str(address_of(app)) == shown
    assert "hunter2" not in repr(address_of(app))


def test_hosts_that_spell_one_broker_differently_share_its_identity():
    urls = ["amqp://a/v;amqp://b/v", "amqps://u:p@b/v;amqps://u:p@a/v", "amqp://a/other", "amqp://a:1/v"]
    first, same, *others = (AmqpAddress.from_url(url).identity for url in urls)
    assert first == same not in others


@pytest.mark.parametrize(
    "url",
    [
        *("amqp://u:hunter2/x@mq", "amqp://u:12/hunter2@mq", "amqp://u:hunter2#@mq", "amqp://u:hunter2;x@mq"),
        *("amqp://u:hunter2@a;redis://b", "amqps://u:hunter2@a?hunter2=1", "amqp://u:hunter2@a?ssl_ca_certs=x"),
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError) as raised:
        AmqpAddress.from_url(url)
    assert "hunter2" not in str(raised.value)


def test_tls_is_verified_and_a_failover_list_is_followed(rabbit):
    with pytest.raises(UnreachableError, match="certificate is not trusted"):
        AmqpAddress.from_url(rabbit.tls_url).check()
    trusting = f"{rabbit.tls_url}?ssl_ca_certs={rabbit.node.cert}"
    AmqpAddress.from_url(trusting).check()
    tls = {"ca_certs": str(rabbit.node.cert), "cert_reqs": ssl.CERT_REQUIRED}
    address_of(app_with(broker_url=rabbit.tls_url, broker_use_ssl=tls)).check()
    point_at(app := app_with(broker_url="redis://unused"), trusting)
    with app.connection_for_write() as connection:
        assert connection.ensure_connection(max_retries=0).connected
    AmqpAddress.from_url(f"amqp://127.0.0.1:{free_port()};{rabbit.url}").check()


def test_each_refusal_is_named(rabbit):
    rabbit.node.api("PUT", f"users/{rabbit.name}", password=PASSWORD, tags="")
    for url, said in [
        (rabbit.url_for(USER, "hunter2"), f"refused the login of {USER}"),
        (rabbit.url + "-typo", f"has no vhost {rabbit.name}-typo"),
        (rabbit.url_for(rabbit.name, PASSWORD), f"no permissions in the vhost {rabbit.name}"),
        (f"amqp://u:hunter2@127.0.0.1:{free_port()}", "Cannot reach RabbitMQ at 127.0.0.1:.*refused"),
        (f"amqp://u:hunter2@127.0.0.1:{rabbit.node.http_port}", "Cannot reach RabbitMQ"),
    ]:
        with pytest.raises(UnreachableError, match=said) as raised:
            AmqpAddress.from_url(url).connect(timeout=2)
        assert not any(secret in str(raised.value) for secret in ("hunter2", PASSWORD))
    address, api = AmqpAddress.from_url(rabbit.url), f"127.0.0.1:{rabbit.node.http_port}"
    for url, said in [
        (f"http://{USER}:hunter2@{api}", f"refused {USER}"),
        (f"http://{USER}:hunter2@127.0.0.1:{free_port()}", "Connection refused"),
        (f"http://{api}/elsewhere", "answered 404"),
    ]:
        with pytest.raises(UnreachableError, match=f"management API at http://127.*{said}") as raised:
            Management.at(url, address).queues()
        assert "hunter2" not in str(raised.value)
