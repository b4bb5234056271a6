"""What the benchmarks share: a stopwatch and a Markdown table."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Any

# A first call on a large cube is slowed by fresh memory, MNF's most of all.
REPEAT_BELOW_SECONDS, REPEATS = 15.0, 3


def timed(task: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result of one call, and its seconds."""
    started = time.perf_counter()
    return task(*arguments, **options), time.perf_counter() - started


def best_seconds(task: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The time of one call, or the best of a few if they are short."""
    return _best(lambda: timed(task, *arguments, **options)[1])


def cpu_seconds(task: Callable[[], Any]) -> float:
    """As `best_seconds`, in the processor time of this process and its children."""

    def spent() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    def once() -> float:
        started = spent()
        task()
        return spent() - started

    return _best(once)


def _best(measure: Callable[[], float]) -> float:
    times: list[float] = []
    while len(times) < REPEATS and min(times, default=0) < REPEAT_BELOW_SECONDS:
        times.append(measure())
    return min(times)


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Each row is printed as soon as it is measured."""
    header = list(header)
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
