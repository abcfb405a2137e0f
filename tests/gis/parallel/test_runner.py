import pytest

from layermill import Cancelled
from layermill.gis.parallel.runner import Runner


def test_tasks_come_back_in_order_and_progress_can_cancel():
    assert list(Runner(3).map(abs, range(-20, 0), "Testing")) == list(range(20, 0, -1))
    started = []
    with pytest.raises(Cancelled):
        list(Runner(2, progress=lambda stage, done: done < 0.02).map(started.append, range(500), "Testing"))
    assert 10 <= len(started) < 20
