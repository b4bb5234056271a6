"""Run the graph on an existing cluster, whose workers read and write the files themselves."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import distributed

from clearcube.engine.arrays import Progress
from clearcube.execution.cluster.graph import Graph
from clearcube.execution.scene import InputStrip, OutputStrip
from clearcube.execution.steps import Plans, Steps

CONNECT_SECONDS = 10
CANCEL_SECONDS = 10
CLUSTER_FAILURES = (distributed.KilledWorker, distributed.CancelledError, distributed.comm.CommClosedError)


@contextmanager
def job_at(
    address: str, steps: Steps, read: Callable[[slice, Any], InputStrip], progress: Progress | None
) -> Iterator[ClusterJob]:
    """A job on the scheduler at `address`, whose workers can each `read` rows of the scene.

    The cluster's own failures become an `OSError`.
    """
    try:
        with distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            yield ClusterJob(client, steps, Graph(read), progress)
    except CLUSTER_FAILURES as error:
        raise OSError(f"the cluster at {address} failed: {' '.join(str(error).split())}") from error


class ClusterJob:
    """One scene on a cluster."""

    def __init__(self, client: Any, steps: Steps, graph: Graph, progress: Progress | None) -> None:
        self.client, self.steps, self.graph, self.progress = client, steps, graph, progress

    def fit(self) -> Plans:
        """Fit, and leave the plans on the cluster for `run`."""
        self.plans_there = self.client.persist(self.steps.fit(self.graph))
        return self.client.compute(self.plans_there).result()

    def run(
        self, _: Plans, encode: Callable[[OutputStrip], Any], write: Callable[[Any], Any]
    ) -> Generator[Any]:
        """Yield what `write` gives for each strip. Once this ends, for any reason, no worker still writes."""
        futures = self.client.compute(
            self.steps.apply(self.graph, self.plans_there, partial(_both, encode, write))
        )
        try:
            for done, future in enumerate(futures, 1):
                yield future.result()
                future.release()
                if self.progress:
                    self.progress(done / len(futures))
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


def _both(encode: Callable[[OutputStrip], Any], write: Callable[[Any], Any], piece: OutputStrip) -> Any:
    return write(encode(piece))


def _holds(keys: set[str], dask_worker: Any) -> bool:
    return not keys.isdisjoint(dask_worker.state.tasks)
