import threading

import pytest

from weak_disentangle.engine.threads import Crew


def test_tasks_overlap_while_they_wait_and_at_no_other_time():
    crew, met, on_host = Crew(), threading.Barrier(3, timeout=60), []

    def task():
        for _ in range(5):
            on_host.append(threading.get_ident())
            threading.Event().wait(0.001)
            assert on_host == [threading.get_ident()]
            on_host.clear()
            with crew.waiting():
                met.wait()

    crew.run([task] * 3)
    assert crew.working == 0


def test_one_task_that_fails_halts_the_others_and_is_the_error_that_is_raised():
    crew, started, saved = Crew(), threading.Event(), []

    def steady():
        started.set()
        while not crew.halted():
            with crew.waiting():
                threading.Event().wait(0.001)
        saved.append(True)
        raise RuntimeError("halted")

    def broken():
        with crew.waiting():
            started.wait(60)
        raise ValueError("the cause")

    with pytest.raises(ValueError, match="the cause"):
        crew.run([steady, broken])
    assert saved
