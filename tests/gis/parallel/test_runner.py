import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from layermill import Cancelled
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import Resuming


def test_tasks_come_back_in_order_and_progress_can_cancel():
    assert list(Runner(3).map(abs, range(-20, 0), "Testing")) == list(range(20, 0, -1))
    started = []
    with pytest.raises(Cancelled):
        list(Runner(2, progress=lambda stage, done: done < 0.02).map(started.append, range(500), "Testing"))
    assert 10 <= len(started) < 20


def test_quick_items_travel_together_and_each_is_kept_for_resuming(tmp_path, monkeypatch):
    monkeypatch.setattr("layermill.gis.resuming._AFTER_SECONDS", -1)
    sent = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, key, items, task):
            sent.append(len(items))
            return super().submit(function, key, items, task)

    with Counting(2) as workers:
        first = Runner(1, Resuming(tmp_path, executor=workers))
        assert list(first.map(abs, range(0, -200, -2), "Testing")) == list(range(0, 200, 2))
        assert len(sent) < 50 and sent[-1] == 1
        again = Resuming(tmp_path, executor=workers)
        assert list(Runner(1, again).map(abs, range(0, -200, -1), "Testing")) == list(range(200))
    assert again.reused == 100


def test_there_are_no_more_threads_than_cores_or_than_a_step_can_use(monkeypatch):
    monkeypatch.setattr("layermill.gis.parallel.runner.available_cores", lambda: 3)

    def thread(_):
        time.sleep(0.005)
        return threading.get_ident()

    assert 1 < len(set(Runner(16).map(thread, range(40), "Testing"))) <= 3
    assert len(set(Runner(16).pipeline(thread, range(40), most_threads=2))) == 2


def test_an_outcome_is_not_held_back_while_slow_items_fill_the_queue(monkeypatch):
    monkeypatch.setattr("layermill.gis.parallel.runner.available_cores", lambda: 16)
    given = []

    def slow_items():
        for item in range(40):
            given.append(item)
            yield item
            time.sleep(0.05)

    assert next(Runner(16).pipeline(abs, slow_items())) == 0
    assert len(given) < 20  # a full queue has 33
