"""A song's embedding with the statistics that put its similarities on one scale for any bird and SNR."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from station.core.arrays import FloatArray, IntArray
from station.dsp.filters import compute_moving_average
from station.dsp.scaling import scale_to_energy
from station.identification.coarse_search import (
    DESCRIPTOR_BYTES,
    compute_coarse_descriptor,
    get_descriptor_scales,
)
from station.identification.encoder import (
    EMBEDDING_WIDTH,
    SiameseEncoder,
    dequantize_embedding,
    quantize_embedding,
    sum_by_band,
)
from station.identification.features import BAND_COUNT, STEPS_PER_NEPER, SongFeatures
from station.identification.similarity import SEGMENT_STEPS, align_segments

# descriptor, peak_snr, signal_bin_count, spectrum
HEADER = struct.Struct(f"<{DESCRIPTOR_BYTES}sBH{4 * BAND_COUNT}s")
STEP_BYTES = 4 + EMBEDDING_WIDTH  # a signal energy and a row of the embedding
ENERGY_EPSILON = 1e-12


@dataclass(frozen=True, kw_only=True)
class TemplateParameters:
    """Tuned on rendered scenes and the real recordings of docs/measurements.md.

    Libraries cache the results of the first three, so other defaults need a new `EMBEDDING_VERSION`.
    """

    smoothing_width: int = 3  # moving average of the level, in steps and in bands
    min_signal_level: float = 1.3  # ln(1 + SNR) from which a time-frequency bin is signal
    spectrum_compression_gain: float = 1000.0  # g in ln(1 + g * power / peak power)

    reference_bin_count: int = 8000  # the signal bins of two songs whose similarity is not adjusted
    bin_count_weight: float = 0.026  # similarity per neper of each song's signal bin count ...
    bin_count_offset: int = 20  # ... plus this
    signal_fraction_weight: float = 0.185  # similarity per neper of the lower signal fraction ...
    signal_fraction_offset: float = 0.17  # ... plus this
    mismatch_cosine: float = 0.12  # a segment below this is a mismatch
    max_mismatch_fraction: float = 0.25  # of the segments, weighted by the signal that both songs have
    partial_match_similarity: float = 0.28  # the limit above that fraction; just below a match

    min_signal_fraction: float = 0.4  # below this, an example misses many songs of its theme

    call_steps: tuple[int, int] = (50, 100)  # a call is up to the first length, a song from the second
    spectrum_weight: float = 1.2  # of the spectra's cosine distance in the ranking of calls


TEMPLATE_PARAMETERS = TemplateParameters()


@dataclass(frozen=True, kw_only=True, eq=False)
class Template:
    """What is compared of a song, whether it is a query or a library's example."""

    embedding: FloatArray  # shape (steps, EMBEDDING_WIDTH), with unit norm
    descriptor: bytes  # for the coarse search
    peak_snr: int  # as in `SongFeatures`
    signal_bin_count: int  # time-frequency bins above the noise
    signal_energies: FloatArray  # the embedding's energy in those bins, shape (steps,)
    spectrum: FloatArray  # the compressed mean spectrum, with zero mean and unit norm; shape (BAND_COUNT,)

    @classmethod
    def from_features(
        cls,
        features: SongFeatures,
        encoder: SiameseEncoder,
        *,
        parameters: TemplateParameters = TEMPLATE_PARAMETERS,
    ) -> Self:
        """Run the encoder, and measure how much of its result is signal."""
        embedding = encoder.compute_embedding(features)
        frame_levels = features.log_snr * np.float32(1 / STEPS_PER_NEPER)
        levels = (frame_levels[::2] + frame_levels[1::2]) / 2
        for axis in (0, 1):
            levels = compute_moving_average(levels, parameters.smoothing_width, axis=axis)
        is_signal = levels > parameters.min_signal_level

        powers = scale_to_energy((np.exp(frame_levels) - 1).sum(axis=0) * features.noise_floor, 1)
        spectrum = np.log1p(parameters.spectrum_compression_gain * powers / (powers.max() or 1))
        return cls(
            embedding=embedding,
            descriptor=compute_coarse_descriptor(embedding),
            peak_snr=features.peak_snr,
            signal_bin_count=int(np.count_nonzero(is_signal)),
            signal_energies=(sum_by_band(np.square(embedding)) * is_signal).sum(axis=1),
            spectrum=scale_to_energy(spectrum - spectrum.mean(), 1),
        )

    @cached_property
    def signal_fraction(self) -> float:
        """The fraction of the embedding's energy that is above the noise."""
        return float(self.signal_energies.sum())

    @cached_property
    def cumulative_energies(self) -> FloatArray:
        """The total and the signal energy before each step and at the end, shape (2, steps + 1)."""
        energies = np.zeros((2, len(self.embedding) + 1))
        energies[0, 1:] = np.vecdot(self.embedding, self.embedding)
        energies[1, 1:] = self.signal_energies
        return energies.cumsum(axis=1)

    @property
    def is_call(self) -> bool:
        """Whether the sound is so short that its timing alone does not identify it."""
        return len(self.embedding) <= TEMPLATE_PARAMETERS.call_steps[0]

    @property
    def is_noisy(self) -> bool:
        """Whether too little of the embedding is signal for the song to be a reliable example."""
        return self.signal_fraction < TEMPLATE_PARAMETERS.min_signal_fraction

    @classmethod
    def from_bytes(cls, serialized: bytes) -> Self:
        """Decode the output of `to_bytes`, which `is_valid_template` accepts."""
        descriptor, peak_snr, signal_bin_count, spectrum = HEADER.unpack_from(serialized)
        signal_energies = np.frombuffer(
            serialized, "<f4", (len(serialized) - HEADER.size) // STEP_BYTES, HEADER.size
        )
        return cls(
            embedding=dequantize_embedding(serialized[HEADER.size + signal_energies.nbytes :]),
            descriptor=descriptor,
            peak_snr=peak_snr,
            signal_bin_count=signal_bin_count,
            signal_energies=signal_energies,
            spectrum=np.frombuffer(spectrum, "<f4"),
        )

    def to_bytes(self) -> bytes:
        """Return the header, the signal energies and the quantized embedding."""
        spectrum = self.spectrum.astype("<f4").tobytes()
        header = HEADER.pack(self.descriptor, self.peak_snr, self.signal_bin_count, spectrum)
        return header + self.signal_energies.astype("<f4").tobytes() + quantize_embedding(self.embedding)


def is_valid_template(serialized: bytes) -> bool:
    """Return whether `serialized` has a valid length, and floats that are in range."""
    step_count, remainder = divmod(len(serialized) - HEADER.size, STEP_BYTES)
    if step_count < 1 or remainder:
        return False
    values = np.frombuffer(serialized, "<f4", BAND_COUNT + step_count, HEADER.size - 4 * BAND_COUNT)
    values = np.concatenate([values, get_descriptor_scales(read_descriptor(serialized))], axis=None)
    return bool(np.abs(values).max() <= 1 and values[BAND_COUNT:].min() >= 0)


def read_descriptor(serialized: bytes) -> bytes:
    """Return the `descriptor` of a serialized template, without decoding the rest."""
    return serialized[:DESCRIPTOR_BYTES]


def compute_adjusted_similarity(
    query: Template, template: Template, *, parameters: TemplateParameters = TEMPLATE_PARAMETERS
) -> float:
    """Return `compute_similarity`, adjusted so that one threshold suits all songs.

    Songs with few signal bins, such as calls and whistles, correlate by chance, so they must match better.
    Noise dilutes the correlation, so a noisy song need not match as well. Two songs that
    agree in one part and differ in another do not match, however well that part does.
    """
    correlations, query_starts = align_segments(query.embedding, template.embedding)
    similarity = float(correlations.sum()) + _compute_adjustment(query, template, parameters)
    if similarity <= parameters.partial_match_similarity:
        return similarity

    # Only where both have signal, since a part may be inaudible, cut off or another bird's.
    query_energies = _sum_segment_energies(query, query_starts)
    template_energies = _sum_segment_energies(template, SEGMENT_STEPS * np.arange(len(correlations)))
    cosines = correlations / np.sqrt(query_energies[0] * template_energies[0] + ENERGY_EPSILON)
    weights = np.sqrt(np.minimum(query_energies[1], template_energies[1]))
    mismatch_weight = weights[cosines < parameters.mismatch_cosine].sum()
    is_partial = mismatch_weight > parameters.max_mismatch_fraction * weights.sum()
    return parameters.partial_match_similarity if is_partial else similarity


def compute_call_penalty(
    query: Template, template: Template, *, parameters: TemplateParameters = TEMPLATE_PARAMETERS
) -> float:
    """Return what is subtracted from the adjusted similarity to rank the examples for a call; 0 for a song.

    A call has little timing to match, so its mean spectrum counts too. The adjustment is undone, since it
    would favour noisy examples.
    """
    if len(query.embedding) >= parameters.call_steps[1]:
        return 0.0
    weight = np.interp(len(query.embedding), parameters.call_steps, (1, 0))
    distance = parameters.spectrum_weight * (1 - query.spectrum @ template.spectrum)
    return float(weight * (distance + _compute_adjustment(query, template, parameters)))


def _compute_adjustment(query: Template, template: Template, parameters: TemplateParameters) -> float:
    log_size = sum(
        math.log((song.signal_bin_count + parameters.bin_count_offset) / parameters.reference_bin_count)
        for song in (query, template)
    )
    signal_fraction = min(query.signal_fraction, template.signal_fraction) + parameters.signal_fraction_offset
    return parameters.bin_count_weight * log_size - parameters.signal_fraction_weight * math.log(
        signal_fraction
    )


def _sum_segment_energies(song: Template, starts: IntArray) -> FloatArray:
    """Return the total and the signal energy of the segments at `starts`, shape (2, segments)."""
    bounds = song.cumulative_energies.take([starts, starts + SEGMENT_STEPS], axis=1, mode="clip")
    return bounds[:, 1] - bounds[:, 0]
