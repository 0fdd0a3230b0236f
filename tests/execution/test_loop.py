from queue import SimpleQueue

from redis import RedisError

from watchbill.core.process.loop import Loop


def test_a_loop_goes_on_after_errors_and_can_keep_their_text_out_of_the_log(caplog):
    errors = [RedisError("away"), ValueError("card 4242")]

    def step():
        if errors:
            raise errors.pop()
        loop.stop()
        return 3600

    loop = Loop("Testing", step, after_outage=0.001, log_traceback=False)
    loop.run()
    assert not errors
    assert "Testing failed (ValueError)" in caplog.text
    assert "4242" not in caplog.text


def test_waking_runs_only_the_first_step():
    ran = SimpleQueue()
    loop = Loop("Testing", lambda: ran.put("first") or 3600, lambda: ran.put("second") or 3600).start()
    assert [ran.get(timeout=30), ran.get(timeout=30)] == ["first", "second"]
    for _ in range(2):
        loop.wake()
        assert ran.get(timeout=30) == "first"
    loop.stop()
