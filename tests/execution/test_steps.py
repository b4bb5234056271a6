import dask.array as da
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from shrinking_method import use_shrinking_method

from clearcube import denoise


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.tuples(st.integers(1, 90), st.integers(1, 40), st.sampled_from([1, 3, 5, 14])),
    st.sampled_from(["u2", ">i2", "f2", "f4", "f8", "i8"]),
    st.sampled_from([None, "250KB", "500KB"]),
    st.booleans(),
    st.booleans(),
)
def test_any_scene_gives_what_a_plain_loop_does_on_any_schedule(
    monkeypatch, shape, dtype, memory, masked, lazy
):
    use_shrinking_method(monkeypatch)
    rng = np.random.default_rng(shape)
    stored = rng.uniform(100, 2000, shape).astype(dtype)
    mask = rng.random(shape[:2]) < 0.2 * masked
    mask[0, 0] = False
    cube = da.from_array(stored, chunks=(17, 11, 4)) if lazy else stored
    result = denoise(cube, mask=mask if masked else None, memory=memory)

    units, expected = result.plan.units, stored.astype(np.float64)
    seen = np.where(mask[..., None], units.offset, expected[..., units.bands])
    for row in range(1, shape[0]):
        expected[row][:, units.bands] = (seen[row] + seen[row - 1]) / 2
    expected[mask] = stored[mask]
    np.testing.assert_allclose(result.cube, expected, rtol=1e-5)
    assert units.bands.size == shape[2] or np.count_nonzero(~mask) < 3
