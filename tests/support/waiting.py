import time


def until(condition, timeout=60, step=0.03):
    """Wait for `condition` to give something true, and return it. The timeout only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s: {condition.__code__}"
        time.sleep(step)
    return value
