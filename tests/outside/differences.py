"""Tests that pass on stock and, on purpose, not on Watchbill. docs/compatibility.md lists the same."""

_EMBEDDED = "It needs the worker to be a thread of the test's own process."

DELIBERATE = {
    "t/integration/test_inspect.py::test_Inspect::test_stats": _EMBEDDED,
    "t/integration/test_inspect.py::test_Inspect::test_hello_stamps_received_revoked_ids_locally": _EMBEDDED,
    "t/integration/test_tasks.py::test_tasks::test_revoked_by_headers_simple_canvas": _EMBEDDED,
}
