import numpy as np  # noqa: F401 (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from layermill.gis.parallel.blas import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_verbs_that_overlap_give_the_threads_back():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
