import pytest

IN_CI = {"test_messages"}  # on RabbitMQ; test_celery_rabbitmq.py runs there too


def pytest_generate_tests(metafunc):
    if "node" in metafunc.fixturenames:
        marks = [pytest.mark.rabbitmq, *([] if metafunc.function.__name__ in IN_CI else [pytest.mark.slow])]
        metafunc.parametrize("node", ["redis", pytest.param("rabbitmq", marks=marks)], indirect=True)


@pytest.fixture
def node(request):
    """The RabbitMQ node that is the broker, or None for Redis."""
    return request.getfixturevalue("rabbit_node") if request.param == "rabbitmq" else None
