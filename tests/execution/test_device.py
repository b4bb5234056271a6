"""On a GPU, each look that the host takes at a result waits for all the work before it."""

import threading
import tracemalloc
from types import SimpleNamespace

import array_api_strict
import numpy as np
import pytest
from planted_scene import planted, use_idle_method

from clearcube import fit
from clearcube.engine import threads
from clearcube.engine.layout import GPU_BYTES, STRIP_BYTES, lay_out
from clearcube.execution.scene import InputStrip
from clearcube.methods.auto import METHOD
from clearcube.simulate import add_noise

DEVICE = array_api_strict.Device("device1")
StrictArray = type(array_api_strict.asarray(0))
VALUE_BYTES = STRIP_BYTES + METHOD.working_bytes + GPU_BYTES
LOOKS = ("__bool__", "__int__", "__float__", "__index__", "__dlpack__")


def waits_in_a_strip(plan, stored, mask, monkeypatch):
    """Copies to the host, numbers read, and selections whose size depends on the values."""
    waits = []

    def count(owner, name, applies=lambda *_: True):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            waits.extend([name] * bool(applies(*arguments)))
            return original(*arguments, **options)

        patch.setattr(owner, name, counted)

    def by_mask(_, key, *__):
        return isinstance(key, StrictArray) and key.dtype == array_api_strict.bool

    stored, mask = (
        None if part is None else array_api_strict.asarray(part, device=DEVICE) for part in (stored, mask)
    )
    with monkeypatch.context() as patch:
        for name in LOOKS:
            count(StrictArray, name)
        for name in ("__getitem__", "__setitem__"):
            count(StrictArray, name, by_mask)
        for name in ("nonzero", "unique_values", "unique_counts"):
            count(array_api_strict, name)
        out = array_api_strict.empty(stored.shape, dtype=array_api_strict.float32, device=DEVICE)
        plan.apply(InputStrip(stored, mask), slice(0, stored.shape[0]), out)
    return waits


def scene(awkward):
    stored = planted(64, 300, 24)[1].astype(np.float32)
    if not awkward:
        return stored, None
    stored[:, :6], stored[9, 9], stored[20:24, 30], stored[..., 5] = 0, np.nan, -9999, 1
    return stored, np.eye(64, 300, dtype=bool)[..., None]


@pytest.mark.parametrize(("awkward", "most"), [(False, 1), (True, 2)])
def test_the_work_around_a_method_waits_twice_at_most(awkward, most, monkeypatch):
    use_idle_method(monkeypatch)
    stored, mask = scene(awkward)
    assert len(waits_in_a_strip(fit(stored, mask=mask).plan, stored, mask, monkeypatch)) == most


@pytest.mark.parametrize("awkward", [False, True])
def test_a_whole_strip_of_auto_waits_fewer_than_ten_times(awkward, monkeypatch):
    stored, mask = scene(awkward)
    if awkward:
        rng = np.random.default_rng(0)
        stored[:, 6:, 8:12] += rng.normal(0, 0.1, (294, 4))
        stored[rng.random(stored.shape) < 0.002], stored[:, 77, ::5] = 9, 0
    waits = waits_in_a_strip(fit(stored, mask=mask).plan, stored, mask, monkeypatch)
    assert len(waits) < 10


def test_a_strip_with_faults_in_every_pixel_keeps_to_its_share_of_the_budget():
    noisy = add_noise(planted(64, 100, 60)[0] / 3, "heavy").astype(np.float32)
    plan, strip = fit(noisy).plan, InputStrip(array_api_strict.asarray(noisy, device=DEVICE))
    tracemalloc.start()
    plan.survey(strip)
    plan.apply(strip, slice(0, 64), array_api_strict.empty_like(strip.stored))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < noisy.size * VALUE_BYTES


@pytest.mark.parametrize(("memory", "card"), [(None, 4 << 30), (None, 80 << 30), (2 << 30, 80 << 30)])
def test_a_gpu_gets_strips_as_tall_as_its_budget_allows(memory, card):
    layout, budget = lay_out((4000, 1000, 200), METHOD, memory, gpu_memory=card), memory or card / 4
    assert budget / 3 < layout.ahead * layout.strips[0].stop * 1000 * 200 * VALUE_BYTES < budget


@pytest.mark.skipif(threads.CORES < 2, reason="needs a second thread")
def test_every_thread_selects_the_arrays_gpu(monkeypatch):
    current, together = threading.local(), threading.Barrier(2, timeout=30)

    class Gpu:
        def __enter__(self):
            current.gpu = self

        def __exit__(self, *_):
            current.gpu = None

    def look(_):
        together.wait()
        return vars(current).get("gpu")

    monkeypatch.setattr(threads, "is_cupy_array", lambda _: True)
    with threads.on_device_of(array := SimpleNamespace(device=Gpu())):
        assert threads.parallel_map(look, range(2)) == [array.device] * 2
    assert threads.parallel_map(look, range(2)) == [None, None]
