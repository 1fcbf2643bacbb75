import threading

import pytest

from weak_disentangle.engine.threads import Threads


def test_tasks_overlap_while_they_wait_and_at_no_other_time():
    threads, met, on_host = Threads(), threading.Barrier(3, timeout=60), []

    def task():
        for _ in range(5):
            on_host.append(threading.get_ident())
            threading.Event().wait(0.001)
            assert on_host == [threading.get_ident()]
            on_host.clear()
            with threads.waiting():
                met.wait()

    threads.run([task] * 3)
    assert threads.working == 0


def test_one_task_that_fails_halts_the_others_and_is_the_error_that_is_raised():
    threads, started, saved = Threads(), threading.Event(), []

    def steady():
        started.set()
        while not threads.halted():
            with threads.waiting():
                threading.Event().wait(0.001)
        saved.append(True)
        raise RuntimeError("halted")

    def broken():
        with threads.waiting():
            started.wait(60)
        raise ValueError("the cause")

    with pytest.raises(ValueError, match="the cause"):
        threads.run([steady, broken])
    assert saved
