import multiprocessing
import traceback

import pytest
from support.databases import KINDS
from support.producers import PRODUCERS


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test with `db` or `producer` in a fork: what they set up lasts as long as the process."""
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    if not any(isinstance(value, Later) for value in arguments.values()):
        return None
    reader, writer = multiprocessing.Pipe(duplex=False)

    def run():
        try:
            made = {name: value() if isinstance(value, Later) else value for name, value in arguments.items()}
            pyfuncitem.obj(**made)
        except BaseException:
            writer.send(traceback.format_exc())
        else:
            writer.send(None)

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    writer.close()
    try:
        failure = reader.recv()
    finally:
        child.kill()
        child.join()
    if failure:
        pytest.fail(failure, pytrace=False)
    return True


class Later:
    """A fixture that is built in the fork."""

    def __init__(self, build, *arguments):
        self.build, self.arguments = build, arguments

    def __call__(self):
        return self.build(*self.arguments)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def db(kind, tmp_path):
    return Later(KINDS[kind], tmp_path)


@pytest.fixture
def producer(framework, server):
    return Later(PRODUCERS[framework], server)
