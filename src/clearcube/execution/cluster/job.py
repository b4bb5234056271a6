"""Run the graph on an existing cluster, whose workers read and write the files themselves."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import distributed

from clearcube.engine.arrays import Progress
from clearcube.engine.settings import Settings
from clearcube.execution.cluster.graph import Graph
from clearcube.execution.plan import OutputStrip, Plan
from clearcube.execution.scene import Scene

CONNECT_SECONDS = 10
CANCEL_SECONDS = 10
CLUSTER_FAILURES = (distributed.KilledWorker, distributed.CancelledError, distributed.comm.CommClosedError)


@contextmanager
def job_at(address: str, scene: Scene, settings: Settings, read: Callable[[slice], Scene]) -> Iterator["Job"]:
    """A job on the scheduler at `address`, whose workers can each `read` rows of the scene.

    The cluster's own failures become an `OSError`.
    """
    graph = Graph(scene, settings, lambda runs: [(partial(read, rows),) for rows in runs])
    try:
        with distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            yield Job(client, graph)
    except CLUSTER_FAILURES as error:
        raise OSError(f"the cluster at {address} failed: {' '.join(str(error).split())}") from error


class Job:
    """One scene on a cluster."""

    def __init__(self, client: Any, graph: Graph) -> None:
        self.client, self.graph = client, graph
        # The tallest chunks of which no two strips share one.
        self.chunk_rows = math.gcd(*(cut.kept.start for cut in graph.cuts)) or graph.cuts[0].kept.stop

    def fit(self, _: Progress | None) -> tuple[Plan, ...]:
        """Fit, and leave the fits on the cluster for `run`."""
        self.graph.fits = self.client.persist(self.graph.fits)
        return self.client.compute(self.graph.plans()).result()

    def run(
        self, consume: Callable[[OutputStrip], Any], progress: Progress | None
    ) -> Generator[Any, None, None]:
        """Yield `consume` of each strip, in order. Once this ends, for any reason, no worker still writes."""
        futures = self.client.compute(self.graph.strips(consume))
        try:
            for done, future in enumerate(futures, 1):
                yield future.result()
                future.release()
                if progress:
                    progress(done / len(futures))
        except BaseException:
            # If the cluster is gone, cancelling fails too, and would hide the first error.
            with suppress(Exception):
                self._cancel(futures)
            raise

    def _cancel(self, futures: list[Any]) -> None:
        # A task that has started cannot be stopped, and would write into a folder that is being removed.
        keys = {future.key for future in futures}
        self.client.cancel(futures)
        deadline = time.monotonic() + CANCEL_SECONDS
        while time.monotonic() < deadline and any(self.client.run(_holds, keys, on_error="ignore").values()):
            time.sleep(0.05)


def _holds(keys: set[str], dask_worker: Any) -> bool:
    return not keys.isdisjoint(dask_worker.state.tasks)
