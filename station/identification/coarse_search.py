"""The coarse search: a small descriptor of each embedding, and an index that ranks them against a query's.

The daemon holds a descriptor of every example in memory, so its values have 4 bits. Their rounding errors
average out over the 4,704 values, and change a correlation by about 0.003.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from station.core.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from station.dsp.scaling import NORM_EPSILON
from station.identification.features import BAND_COUNT

# The descriptor's format. Libraries cache descriptors, so other values need a new `EMBEDDING_VERSION`.
FFT_LENGTH = 128  # in pairs of steps: 3 s
BIN_COUNT = 42  # the lowest modulation frequencies, which are retained
GROUP_COUNT = 3  # a group is every third bin
GROUP_BIN_COUNT = BIN_COUNT // GROUP_COUNT
BIN_ORDER = np.arange(BIN_COUNT).reshape(-1, GROUP_COUNT).T[::-1].ravel()  # 2, 5 ... 41, 1, 4 ... 39
# The first half of a group's bins is in the high nibbles, and the second half in the low ones.
GROUP_DTYPE = np.dtype([("scales", "<f4", GROUP_BIN_COUNT), ("nibbles", "i1", GROUP_BIN_COUNT * BAND_COUNT)])
DESCRIPTOR_BYTES = GROUP_COUNT * GROUP_DTYPE.itemsize
MAX_LEVEL = 7  # of a signed 4-bit value
NIBBLE_FACTOR = 16

BATCH_SIZE = 64  # descriptors that are dequantized at a time; bounds the memory


@dataclass(frozen=True, kw_only=True)
class CoarseSearchParameters:
    """Tuned on the real recordings of docs/measurements.md, among 1,300 templates."""

    shortlist_margin: int = 40  # templates beyond those requested that are ranked by all groups
    reserved_shortlist_factor: int = 8  # reserved templates that are, for each one requested


COARSE_SEARCH_PARAMETERS = CoarseSearchParameters()


def compute_coarse_descriptor(embedding: FloatArray) -> bytes:
    """Return the Fourier transform along time of the network's columns, pooled 2 x 2 in time and frequency.

    It is scaled to unit norm and quantized. A song longer than the FFT wraps around.

    Args:
        embedding: Shape (steps, EMBEDDING_WIDTH).
    """
    period_steps = 2 * FFT_LENGTH
    wrapped = np.zeros((period_steps, embedding.shape[1] - BAND_COUNT), np.float32)
    for start in range(0, len(embedding), period_steps):
        wrapped[: len(embedding) - start] += embedding[start : start + period_steps, BAND_COUNT:]
    bands = (wrapped[::2] + wrapped[1::2]).view(np.complex64)  # a band's two outputs as one element
    pooled = (bands[:, ::2] + bands[:, 1::2]).view(np.float32)
    return _pack_descriptor(np.fft.rfft(pooled, axis=0, norm="ortho")[BIN_ORDER])


def get_descriptor_scales(descriptor: bytes) -> FloatArray:
    """Return the scale of each bin, which is between 0 and 1 unless the descriptor is corrupt."""
    return np.frombuffer(descriptor, GROUP_DTYPE)["scales"]


class CandidateIndex:
    """Ranks templates by the peak circular cross-correlation of their descriptors with a query's.

    The first group of bins selects a shortlist, which all groups then rank.

    Args:
        is_reserved: Marks the templates that `reserved_count` refers to.
    """

    def __init__(
        self,
        descriptors: Sequence[bytes],
        is_reserved: BoolArray | None = None,
        *,
        parameters: CoarseSearchParameters = COARSE_SEARCH_PARAMETERS,
    ) -> None:
        self._descriptors = descriptors
        self._is_reserved = np.zeros(len(descriptors), bool) if is_reserved is None else is_reserved
        self._parameters = parameters

    def find_candidates(
        self, descriptor: bytes, count: int, reserved_count: int = 0
    ) -> tuple[IntArray, FloatArray]:
        """Return the indices of the `count` templates nearest to a query, nearest first, and their peaks.

        They include the `reserved_count` nearest reserved templates.
        """
        levels, scales = _unpack_descriptors([descriptor], GROUP_COUNT)
        query = (levels.conj() * scales[..., None]).swapaxes(1, 2)
        shortlist = np.arange(len(self._descriptors))
        shortlist_size = count + self._parameters.shortlist_margin
        if len(shortlist) > shortlist_size:
            estimates = _compute_peaks(self._descriptors, query[:GROUP_BIN_COUNT])
            reserved_size = reserved_count * self._parameters.reserved_shortlist_factor
            shortlist = shortlist[
                _select_highest(estimates, shortlist_size, self._is_reserved, reserved_size)
            ]
        peaks = _compute_peaks([self._descriptors[index] for index in shortlist.tolist()], query)
        selected = _select_highest(peaks, count, self._is_reserved[shortlist], reserved_count)
        return shortlist[selected], peaks[selected]


def _select_highest(peaks: FloatArray, count: int, is_reserved: BoolArray, reserved_count: int) -> IntArray:
    """Return the indices of the `reserved_count` highest reserved peaks and, up to `count`, of the rest."""
    order = np.argsort(-peaks, kind="stable")
    is_selected = np.zeros(len(order), bool)
    reserved_ranks = np.flatnonzero(is_reserved[order])[: min(count, reserved_count)]
    is_selected[reserved_ranks] = True
    is_selected[np.flatnonzero(~is_selected)[: count - len(reserved_ranks)]] = True
    return order[is_selected]


def _compute_peaks(descriptors: Sequence[bytes], query: ComplexArray) -> FloatArray:
    """Correlate with the conjugate spectrum `query`, shape (bins of the first groups, BAND_COUNT, 1)."""
    peaks = np.empty(len(descriptors), np.float32)
    for start in range(0, len(descriptors), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        levels, scales = _unpack_descriptors(descriptors[batch], len(query) // GROUP_BIN_COUNT)
        cross_spectra = (levels @ query)[..., 0] * scales
        parts = np.concatenate([cross_spectra.real, cross_spectra.imag])
        peaks[batch] = (_get_inverse_fft_matrix(len(query)) @ parts).max(axis=0)
    return peaks


def _pack_descriptor(spectrum: ComplexArray) -> bytes:
    """Quantize a spectrum of shape (BIN_COUNT, BAND_COUNT), whose bins are in `BIN_ORDER`."""
    values = np.ascontiguousarray(spectrum).view(np.float32)
    steps = np.abs(values).max(axis=1, keepdims=True) / MAX_LEVEL + NORM_EPSILON
    levels = np.rint(values / steps)
    scales = steps / (NIBBLE_FACTOR * (np.linalg.norm(levels * steps) + NORM_EPSILON))
    high, low = levels.astype(np.int8).reshape(GROUP_COUNT, 2, -1).swapaxes(0, 1)
    groups = np.empty(GROUP_COUNT, GROUP_DTYPE)
    groups["scales"] = scales.reshape(GROUP_COUNT, -1)
    groups["nibbles"] = high * NIBBLE_FACTOR | low & NIBBLE_FACTOR - 1
    return groups.tobytes()


def _unpack_descriptors(descriptors: Sequence[bytes], group_count: int) -> tuple[ComplexArray, FloatArray]:
    """Return the first groups' levels, shape (bins, descriptors, BAND_COUNT), and their scales."""
    byte_count = group_count * GROUP_DTYPE.itemsize
    groups = np.frombuffer(b"".join([descriptor[:byte_count] for descriptor in descriptors]), GROUP_DTYPE)
    nibbles = groups["nibbles"]
    # Both become multiples of NIBBLE_FACTOR: the product overflows, which discards the high nibble.
    levels = np.concatenate([nibbles & -NIBBLE_FACTOR, nibbles * NIBBLE_FACTOR], axis=1).astype(np.float32)
    spectra = levels.view(np.complex64).reshape(len(descriptors), -1, BAND_COUNT)
    return spectra.swapaxes(0, 1), groups["scales"].reshape(len(descriptors), -1).T


@cache
def _get_inverse_fft_matrix(bin_count: int) -> FloatArray:
    """Return `irfft` as a matrix on the real, then the imaginary parts of the first bins of `BIN_ORDER`."""
    impulses = np.eye(BIN_COUNT, dtype=np.complex64)[BIN_ORDER[:bin_count]]
    return np.fft.irfft(np.concatenate([impulses, 1j * impulses]), FFT_LENGTH, norm="ortho").T.copy()
