import json
import pickle
import zlib
from types import SimpleNamespace

import pytest

from watchbill.adapters.rq.queues.job_names import function_name, name_of


class Report:
    class Monthly:
        pass


def explode(why):
    pytest.fail(why)


class Rebuilt:
    def __reduce__(self):
        return explode, ("it was unpickled",)


def data(instance, protocol=pickle.HIGHEST_PROTOCOL):
    return zlib.compress(pickle.dumps(("handle", instance, ["x" * 5000], {}), protocol))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("instance", [Report, Report(), None])
def test_the_pickle_and_the_worker_give_one_name(instance, protocol):
    name = "handle" if instance is None else f"{__name__}.Report.handle"
    in_the_worker = name_of(SimpleNamespace(instance=instance, func_name="handle"))
    assert (function_name(data(instance, protocol)), in_the_worker) == (name, name)


def test_other_data():
    assert function_name(data(Report.Monthly())) == f"{__name__}.Report.Monthly.handle"
    assert function_name(data(Rebuilt())) == "handle"
    assert function_name(json.dumps(["shop.send", None, [], {}]).encode()) == "shop.send"
    assert {function_name(each) for each in (b"", b"not a pickle", zlib.compress(b"\x80"))} == {"unknown"}
