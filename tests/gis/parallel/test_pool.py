"""Tasks may hand out tasks of their own, on no more threads than were asked for."""

import threading

import numpy as np
import pytest

from layermill.gis.parallel.pool import meanwhile, parallel_map, using_threads
from layermill.gis.parallel.runner import Runner


def test_tasks_that_wait_for_their_own_tasks_finish_in_order(monkeypatch):
    monkeypatch.setattr(Runner, "threads", 2)
    used = set()

    def products(factor):
        return list(parallel_map(lambda number: used.add(threading.get_ident()) or factor * number, range(5)))

    with using_threads(Runner()):
        table = list(parallel_map(products, range(8)))
    assert table == np.outer(range(8), range(5)).tolist()
    assert len(used) <= 2
    assert threading.get_ident() not in used


@pytest.mark.parametrize("threads", [1, 2])
def test_a_tasks_error_reaches_whoever_asks_for_its_outcome(monkeypatch, threads):
    monkeypatch.setattr(Runner, "threads", threads)
    with using_threads(Runner()):
        outcome = meanwhile(int, "deep")
        with pytest.raises(ValueError, match="deep"):
            outcome()
