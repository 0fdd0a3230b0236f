import inspect
from typing import get_args, get_overloads

import pytest

from watchbill.adapters import registry
from watchbill.adapters.protocol import framework
from watchbill.core.config.frameworks import Adapter

PROTOCOLS = {
    get_args(each.__annotations__["name"])[0]: getattr(framework, each.__annotations__["return"].partition(".")[2])
    for each in get_overloads(registry.module)
}


def test_the_registry_offers_every_protocol_and_every_adapter():
    declared = {
        each for each in vars(framework).values() if inspect.isclass(each) and each.__module__ == framework.__name__
    }
    assert set(PROTOCOLS.values()) == declared
    assert get_args(Adapter) == registry.NAMES


@pytest.mark.parametrize("adapter", registry.NAMES)
def test_an_adapter_implements_every_protocol(adapter):
    for name, protocol in PROTOCOLS.items():
        for function, declared in vars(protocol).items():
            if not function.startswith("_"):
                _, *wanted = inspect.signature(declared).parameters.values()
                found = inspect.signature(getattr(registry.module(adapter, name), function))
                assert list(found.parameters.values()) == wanted, (name, function)
