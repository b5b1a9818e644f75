"""The STFT from cached frames, against the direct one."""

import numpy as np
import pytest

from station.dsp.frame_cache import FrameCache
from station.dsp.stft import StftBand, compute_stft

BAND = StftBand.from_frequencies(1000, 10_000)


@pytest.mark.parametrize("seed", range(30))
def test_any_excerpt_has_the_direct_stft_whether_or_not_its_frames_are_cached(seed):
    rng = np.random.default_rng(seed)
    audio = rng.standard_normal((2, 60 * BAND.n_fft), np.float32)
    cache = FrameCache(BAND, rng.integers(1, 40) * BAND.n_fft)
    block_edges = np.cumsum(rng.integers(1, 8, 8)) * BAND.n_fft
    for block in np.split(audio[:, : block_edges[-1]], block_edges[:-1], axis=1):
        cache.transform_block(block)
    start = rng.integers(50) * BAND.n_fft
    excerpt = audio[:, start : rng.integers(start + 2 * BAND.n_fft, audio.shape[1])]
    expected = compute_stft(excerpt, BAND.n_fft, BAND.hop_length, BAND.bins)
    np.testing.assert_allclose(cache.compute_band_stft(excerpt, start), expected, atol=1e-5)
