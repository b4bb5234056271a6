import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from clearcube.engine import blas
from clearcube.engine.blas import single_threaded_blas
from clearcube.engine.threads import in_order, parallel_map


def limits(_=None):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_threads_come_back_after_an_error():
    before = [library["num_threads"] for library in threadpool_info()]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, [1, 0, 2])
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    def held():
        with single_threaded_blas():
            return limits()

    assert held() == {1}
    with ThreadPoolExecutor(1) as other:
        assert other.submit(held).result() == {1}


def test_blas_is_held_inside_the_callers_own_limit_which_then_comes_back():
    with threadpool_limits(2):
        before = limits()
        assert list(in_order(limits, range(4), ahead=2)) == [{1}] * 4
        assert limits() == before


def test_a_limit_for_each_thread_is_set_in_all_that_work(monkeypatch):
    class PerThread(threading.local):
        threads = 8

        @contextmanager
        def limit(self, limits, user_api):
            before, self.threads = self.threads, limits
            yield
            self.threads = before

    library = PerThread()
    monkeypatch.setattr(blas, "_libraries", lambda _: library)
    assert list(in_order(lambda _: library.threads, range(4), ahead=2)) == [1] * 4
    with single_threaded_blas():
        assert library.threads == 1
    assert library.threads == 8
