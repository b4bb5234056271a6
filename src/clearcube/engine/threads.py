"""Run block functions on every core. NumPy releases the GIL, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from operator import call
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array

from clearcube.engine.arrays import Array, namespace
from clearcube.engine.blas import single_threaded_blas

CORES = os.process_cpu_count() or 1
# A few float32 blocks of this size stay in a core's cache; a GPU wants all that it can get.
HOST_BLOCK_VALUES = 3 << 17
DEVICE_BLOCK_VALUES = 1 << 27
# Beyond so many, blocks grow up to twofold: on many cores, each NumPy call queues for the interpreter.
ENOUGH_BLOCKS = 16
# Just under the largest block that glibc adapts to; see `_pool`.
ALLOCATOR_HINT = 31 << 20


class _ThreadState(threading.local):
    in_pool = False


_thread = _ThreadState()
_gpu: ContextVar[AbstractContextManager[Any] | None] = ContextVar("gpu", default=None)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    # glibc hands freed memory back to the system, to be faulted in again, until it has freed one block
    # this large. The block is never touched. On a small cube it saves a seventh of the time.
    np.empty(ALLOCATOR_HINT, dtype=np.uint8)
    return ThreadPoolExecutor(CORES, initializer=lambda: setattr(_thread, "in_pool", True))


@contextmanager
def on_device_of(array: Array) -> Iterator[None]:
    """Select the array's GPU in this thread and in all that help it, as CuPy needs."""
    token = _gpu.set(array.device if is_cupy_array(array) else None)
    try:
        with _gpu.get() or nullcontext():
            yield
    finally:
        _gpu.reset(token)


def submit[Outcome](function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
    """Run on the pool, with the caller's GPU and its NumPy error state."""

    def run() -> Outcome:
        with single_threaded_blas(), _gpu.get() or nullcontext():
            return function(*arguments)

    return _pool(os.getpid()).submit(copy_context().run, run)


def in_order[Item, Outcome](
    function: Callable[[Item], Outcome], items: Iterable[Item], *, ahead: int
) -> Generator[Outcome]:
    """Yield `function` of each item, in order, with at most `ahead` items under way at once."""
    if ahead <= 1 or _thread.in_pool:
        yield from map(function, items)
        return
    pending: deque[Future[Outcome]] = deque()
    with single_threaded_blas():
        try:
            for item in items:
                pending.append(submit(function, item))
                if len(pending) >= ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def parallel_map[Item, Outcome](function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`function` of each item, in order. The caller works through them, and any idle core joins in.

    So calls may nest, and the blocks of a few strips can occupy many cores.
    """
    items = list(items)
    if len(items) < 2 or CORES < 2:
        return list(map(function, items))
    outcomes: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))
    # A helper that never starts stays in the pool's queue, and must not keep the caller's arrays alive.
    work = [(function, outcomes)]
    with single_threaded_blas():
        helpers = [submit(_work_through, waiting, work) for _ in range(min(CORES, len(items)) - 1)]
        try:
            _work_through(waiting, work)
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
            work.clear()
    for helper in started:
        helper.result()
    return outcomes


def together(*tasks: Callable[[], Any]) -> list[Any]:
    """What each of several independent tasks gives."""
    return parallel_map(call, tasks)


def _work_through(waiting: deque[tuple[int, Any]], work: list[Any]) -> None:
    function, outcomes = work[0]
    try:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            outcomes[index] = function(item)
    finally:
        # After an error, nobody begins another item.
        waiting.clear()


def blocks(array: Array, *, values_each: int | None = None) -> list[slice]:
    """Even cuts of the first axis of `array`, each a cache's worth at `values_each` values an entry.

    The cuts do not depend on the number of cores, so neither does any result.
    """
    length = array.shape[0]
    values = array.size if values_each is None else length * values_each
    on_host = isinstance(array, np.ndarray)
    count = -(-values // (HOST_BLOCK_VALUES if on_host else DEVICE_BLOCK_VALUES))
    if on_host and count > ENOUGH_BLOCKS:
        count = max(ENOUGH_BLOCKS, -(-count // 2))
    if on_host and count > 1:
        count += count % 2  # an odd block would leave one of two cores idle
    return even_slices(length, max(1, min(length, count)))


def even_slices(length: int, count: int) -> list[slice]:
    """`count` slices of nearly equal size that cover `length`."""
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def by_blocks(function: Callable[..., tuple[Array, ...]], *arrays: Array | None) -> tuple[Array, ...]:
    """Apply `function` to blocks of the arrays' first axis, on all cores, and join what it returns."""
    first: Array = arrays[0]
    cuts = blocks(first)
    if len(cuts) == 1:
        return function(*arrays)
    xp, joined, lock = namespace(first), list[Array](), threading.Lock()

    def run(cut: slice) -> None:
        parts = function(*(None if array is None else array[cut, ...] for array in arrays))
        with lock:
            for part in parts[len(joined) :]:
                joined.append(
                    xp.empty((first.shape[0], *part.shape[1:]), dtype=part.dtype, device=part.device)
                )
        for whole, part in zip(joined, parts, strict=True):
            whole[cut, ...] = part

    parallel_map(run, cuts)
    return tuple(joined)


def add[Outcome](first: Outcome, second: Outcome) -> Outcome:
    """The sum of two statistics: arrays, numbers, or named tuples of statistics."""
    if isinstance(first, tuple):
        return type(first)(*map(add, first, second, strict=True))  # type: ignore[call-overload]
    return first + second  # type: ignore[operator]
