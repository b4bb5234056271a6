import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from clearcube.methods.auto.noise.picture import local_median
from clearcube.methods.auto.spatial.groups import group
from clearcube.methods.auto.spatial.prior import denoise_images
from clearcube.methods.auto.spatial.wiener import filter_by_pilot, learn_and_filter
from clearcube.methods.auto.spatial.windows import solid_blocks

seeded = settings(derandomize=True, deadline=None, max_examples=25)


def test_the_pilot_filter_is_the_textbook_wiener_filter():
    rng = np.random.default_rng(0)
    pilot = 3 * rng.normal(size=(2, 12, 30))
    noisy = pilot + rng.normal(size=pilot.shape)
    for estimate, measured, guide in zip(filter_by_pilot(noisy, pilot, 0.8)[0], noisy, pilot, strict=True):
        covariance, mean = 0.8 * np.cov(guide.T, bias=True), guide.mean(axis=0)
        expected = mean + (measured - mean) @ np.linalg.solve(covariance + np.eye(30), covariance)
        np.testing.assert_allclose(estimate, expected, atol=1e-3)


def test_a_learned_filter_nears_the_error_of_one_told_the_covariance():
    rng = np.random.default_rng(1)
    variances = np.array([50, 10, 3, *[0] * 37])
    clean = rng.normal(size=(4, 2000, 40)) * np.sqrt(variances)
    estimate, _ = learn_and_filter(clean + rng.normal(size=clean.shape))
    assert ((estimate - clean) ** 2).sum(axis=2).mean() == pytest.approx(
        (variances / (variances + 1)).sum(), rel=0.06
    )


@seeded
@given(st.integers(1, 700), st.sampled_from([4, 32]))
def test_groups_hold_every_patch_and_follow_its_features(count, size):
    features = np.random.default_rng(count).permutation(count).astype(np.float32)[:, None]
    members = group(features, size)
    assert set(members.ravel()) == set(range(count))
    assert np.ptp(features[members, 0], axis=1).max() < members.shape[1]


@seeded
@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([1, 3, 20]))
def test_constant_images_stay_constant(rows, cols, channels):
    images = np.broadcast_to(np.arange(channels, dtype=np.float32) + 5, (rows, cols, channels))
    np.testing.assert_allclose(denoise_images(images, None, denoise_images(images, None)), images, rtol=1e-5)


@seeded
@given(st.integers(3, 20), st.integers(3, 20), st.integers(2, 4))
def test_window_operations_match_scipy(rows, cols, side):
    image = np.random.default_rng(rows * cols).random((rows, cols, 2))
    np.testing.assert_array_equal(local_median(image), ndimage.median_filter(image, (3, 3, 1), mode="mirror"))
    blocks, expected = (
        solid_blocks(image > 0.15, side),
        ndimage.binary_opening(image > 0.15, np.ones((side, side, 1))),
    )
    assert not expected.any() if blocks is None else (blocks == expected).all()
