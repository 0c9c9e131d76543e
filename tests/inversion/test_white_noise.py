import numpy as np

from hpcluq.inversion.maths.noise import white_variance


def test_white_noise_is_told_from_a_smooth_signal_with_gaps():
    rng = np.random.default_rng(0)
    signal = 50 * np.sin(np.linspace(0, 6, 2000))[:, None]
    series = signal + rng.normal(0, [0.1, 2.0], (20, 2000, 2))
    series[rng.random(series.shape) < 0.1] = np.nan
    series[0, :, 0] = np.nan
    np.testing.assert_allclose(white_variance(series, pooled=True), [0.01, 4], rtol=0.04)
    np.testing.assert_allclose(white_variance(series)[1:], [[0.01, 4]] * 19, rtol=0.2)
    assert white_variance(series)[0, 0] == 0
