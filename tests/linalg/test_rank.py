import numpy as np
import pytest

from clearcube.linalg.rank import descending_eigen, noise_edge, spiked_model


@pytest.mark.parametrize(("samples", "dimensions"), [(200, 20), (30, 60)])
def test_pure_noise_rarely_passes_the_edge(samples, dimensions):
    noise = np.random.default_rng(0).standard_normal((1000, samples, dimensions))
    largest = np.linalg.eigvalsh(noise.mT @ noise / samples)[:, -1]
    assert 0.001 <= np.mean(largest > noise_edge(samples, dimensions)) <= 0.02


def test_the_spiked_model_finds_planted_variances_and_the_best_gains():
    rng = np.random.default_rng(0)
    planted = np.array([30.0, 4.0, 1.5])
    scores = np.linalg.qr(rng.standard_normal((1200, 3)))[0] * np.sqrt(1200 * planted)
    signal = scores @ np.linalg.qr(rng.standard_normal((400, 3)))[0].T
    noisy = signal + rng.standard_normal(signal.shape)
    eigenvalues, vectors = descending_eigen(noisy.T @ noisy / 1200)

    variances, gains = spiked_model(eigenvalues, 1200, 400)

    best = np.sum((noisy @ vectors) * (signal @ vectors), axis=0) / (1200 * eigenvalues)
    np.testing.assert_allclose(variances[:3], planted, rtol=0.12)
    np.testing.assert_allclose(gains[:3], best[:3], atol=0.03)
    assert not variances[3:].any()
    assert not gains[3:].any()
