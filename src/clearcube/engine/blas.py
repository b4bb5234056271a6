"""Hold BLAS to one thread, which would otherwise fight the pool.

Some libraries have one limit for the process, and only the thread that set it may change it. Others, such as
MKL, have a limit for each thread. So both are set.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import call

from threadpoolctl import ThreadpoolController


class _Limit:
    """The first user in sets it and the last one out lifts it, on the thread to which `run` hands that."""

    def __init__(self, run: Callable[[Callable[[], object]], object]) -> None:
        self._run, self._users, self._lock, self._stack = run, 0, threading.Lock(), ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._run(self._set)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._run(self._stack.close)

    def _set(self) -> None:
        self._stack.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.limit = _Limit(call)


_thread = _ThreadState()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For the process and for the calling thread."""
    with _process_limit(os.getpid()), _thread.limit:
        yield


@cache
def _process_limit(process: int) -> _Limit:
    """Its users come and go on any thread, so it has a thread of its own, which does not survive a fork."""
    keeper = ThreadPoolExecutor(1)
    return _Limit(lambda task: keeper.submit(task).result())


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Finding them is slow, so it is done again only once SciPy has brought its own."""
    return ThreadpoolController()
