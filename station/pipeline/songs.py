"""From one clip to its songs: source separation, sound classification, segmentation and localization."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from station.core.arrays import BoolArray, FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Temperature
from station.detection.segmentation import SongCells, segment_other_sounds, segment_songs
from station.detection.sound_classifier import (
    DEFAULT_DETECTOR_PATH,
    STEP_SAMPLES,
    SoundClass,
    SoundClassifier,
    SoundMap,
)
from station.detection.sound_features import BAND_COUNT, OUTPUT_STRIDE, get_output_band_indices
from station.detection.speech_screen import SCREEN_BAND
from station.dsp.stft import StftBand, compute_power
from station.localization.localizer import Localizer, TdoaEstimate
from station.localization.separation import SourceSeparator
from station.localization.sources import SeparatedSource

MIN_SNR = 1e-3  # keeps snr_db finite
MIN_BIN_WEIGHT = 1e-30  # keeps the cumulative weight positive for an empty mask


@dataclass(frozen=True, kw_only=True)
class SongParameters:
    """The quantiles define the published `snr_db` and `band_hz`. The rest were tuned with segmentation."""

    classifier_context_s: float = 0.5  # around a source's bins
    waveform_context_s: float = 0.15  # background before and after the song in its waveform
    min_dominant_fraction: float = 0.6  # of a source's bins; its TDOAs are then those of that one song
    snr_frame_quantile: float = 0.5  # snr_db is the mean of the frames above this quantile of power
    band_quantiles: tuple[float, float] = (0.01, 0.99)  # of the song's log SNR: the edges of band_hz


SONG_PARAMETERS = SongParameters()


@dataclass(frozen=True, kw_only=True)
class LocalizedSegment:
    """One song, with its TDOAs and its separated waveform."""

    start_sample: int
    stop_sample: int
    source_index: int  # distinguishes songs with the same start
    snr_db: float
    band_hz: tuple[int, int]
    tdoa_estimate: TdoaEstimate
    waveform: FloatArray  # the beamformer's output, shape (samples,)
    confidence: float  # that it is a bird
    sound_class: SoundClass
    speech_probability: float | None  # as in `ScreenedAudio`


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A song, or a part of one, in one separated source."""

    source: SeparatedSource
    source_index: int
    frames: slice
    mask: BoolArray  # (those frames, bins of the band)
    confidence: float
    sound_class: SoundClass
    weight: float  # its share in a GCC, by which songs are ranked
    get_estimate: Callable[[], TdoaEstimate]  # of its own bins; computed once, and only if needed

    @property
    def peak_snr(self) -> float:
        """The SNR of its strongest bin."""
        return float((self.source.snr[self.frames] * self.mask).max(initial=0))


class ClipAnalyzer:
    """Analyses one clip of shape (channels, samples). Sample indices count from the clip's start."""

    def __init__(
        self,
        separator: SourceSeparator,
        localizer: Localizer | None,
        classifier: SoundClassifier,
        band: StftBand,
        temperature: Temperature,
        *,
        parameters: SongParameters = SONG_PARAMETERS,
    ) -> None:
        self._separator = separator
        self._localizer = localizer
        self._classifier = classifier
        self._band = band
        self._temperature = temperature
        self._parameters = parameters
        self._frames_per_step = STEP_SAMPLES // band.hop_length
        self._band_indices = get_output_band_indices(band.n_fft, band.stop_bin)[band.bins]
        self._speech_probabilities: dict[
            int, FloatArray
        ] = {}  # by source index; infinite in unclassified frames
        self._band_membership = np.eye(BAND_COUNT // OUTPUT_STRIDE, dtype=np.float32)[self._band_indices]

    def find_candidates(
        self, duration_limits_s: tuple[float, float], *, with_other_sounds: bool = False
    ) -> Iterator[Candidate]:
        """Yield the songs of each source, strongest first, and then any other sounds of it."""
        sources = self._separator.separate_sources(self._localizer, self._temperature)
        for source_index, source in enumerate(sources):
            active_frames = np.flatnonzero(source.time_frequency_mask.any(axis=1))
            if not len(active_frames):
                continue
            context = self._convert_to_frames(self._parameters.classifier_context_s)
            frames = slice(max(0, active_frames[0] - context), active_frames[-1] + context)
            sound_map = self._classify_frames(source, source_index, frames)
            powers = self._sum_cells(source.compute_excess_snr()[frames], sound_map)
            other_sounds = segment_other_sounds(sound_map, powers) if with_other_sounds else []
            beam_powers = self._sum_cells(source.compute_beam_excess_snr(frames, self._band), sound_map)
            songs = segment_songs(sound_map, powers, duration_limits_s, beam_powers=beam_powers)
            source_weight = _sum_weights(source.snr[source.time_frequency_mask])
            for cells in songs + other_sounds:
                yield self._create_candidate(source, source_index, frames.start, cells, source_weight)

    def create_segment(self, candidate: Candidate, estimate: TdoaEstimate, offset: int) -> LocalizedSegment:
        """Return the song, with `offset` added to its sample indices."""
        band = self._band
        source = candidate.source
        frames = candidate.frames
        context = self._convert_to_frames(self._parameters.waveform_context_s)
        start_sample, stop_sample = self.get_sample_range(candidate, offset)
        waveform_frames = slice(max(0, frames.start - context), frames.stop + context)
        snr = source.snr[frames] * candidate.mask
        return LocalizedSegment(
            start_sample=start_sample,
            stop_sample=stop_sample,
            source_index=candidate.source_index,
            snr_db=_compute_snr_db(snr - candidate.mask, source.noise_floor[band.bins], self._parameters),
            band_hz=_compute_band_hz(snr, band, self._parameters),
            tdoa_estimate=estimate,
            waveform=source.reconstruct_waveform(waveform_frames, band),
            confidence=candidate.confidence,
            sound_class=candidate.sound_class,
            speech_probability=self._get_speech_probability(candidate.source_index, waveform_frames),
        )

    def get_sample_range(self, candidate: Candidate, offset: int) -> tuple[int, int]:
        """Return the candidate's start and stop. Each frame represents the hop around its centre."""
        hop_length = self._band.hop_length
        origin = offset + hop_length // 2
        return origin + candidate.frames.start * hop_length, origin + candidate.frames.stop * hop_length

    def create_whole_candidate(self, source: SeparatedSource) -> Candidate:
        """Return a source as one candidate that fills the clip, whether it is a bird or not."""
        frames = slice(0, len(source.snr))
        sound_map = self._classify_frames(source, 0, frames)
        songs = segment_songs(sound_map, self._sum_cells(source.compute_excess_snr(), sound_map), (0, np.inf))
        return Candidate(
            source=source,
            source_index=0,
            frames=frames,
            mask=source.time_frequency_mask,
            confidence=max((song.confidence for song in songs), default=0.0),
            sound_class=SoundClass.BIRD,
            weight=_sum_weights(source.snr[source.time_frequency_mask]),
            get_estimate=lambda: source.tdoa_estimate,
        )

    def _convert_to_frames(self, duration_s: float) -> int:
        return int(duration_s * SAMPLE_RATE_HZ / self._band.hop_length)

    def _get_speech_probability(self, source_index: int, frames: slice) -> float | None:
        probability = float(self._speech_probabilities[source_index][frames].max())
        is_comparable = self._band == SCREEN_BAND and self._classifier.path == DEFAULT_DETECTOR_PATH
        return probability if is_comparable and probability <= 1 else None

    def _classify_frames(self, source: SeparatedSource, source_index: int, frames: slice) -> SoundMap:
        snr = compute_power(source.spectrum[frames])
        sound_map = self._classifier.classify_cells(snr, source.noise_floor, self._band.n_fft)
        probabilities = np.full(len(source.spectrum), np.inf, np.float32)
        probabilities[frames] = sound_map.speech_probabilities.max(axis=1).repeat(self._frames_per_step)[
            : len(snr)
        ]
        self._speech_probabilities[source_index] = probabilities
        return sound_map

    def _sum_cells(self, values: FloatArray, sound_map: SoundMap) -> FloatArray:
        """Average `values`, of shape (frames, bins), over each cell's frames, and sum them over its bins."""
        step_count, band_count, _ = sound_map.probabilities.shape
        bands = np.zeros((step_count * self._frames_per_step, band_count), np.float32)
        np.matmul(values, self._band_membership, out=bands[: len(values)])
        frame_weights = np.full(self._frames_per_step, 1 / self._frames_per_step, np.float32)
        return frame_weights @ bands.reshape(step_count, -1, band_count)

    def _create_candidate(
        self,
        source: SeparatedSource,
        source_index: int,
        first_frame: int,
        cells: SongCells,
        source_weight: float,
    ) -> Candidate:
        start = int(first_frame) + cells.steps.start * self._frames_per_step
        stop = min(len(source.snr), int(first_frame) + cells.steps.stop * self._frames_per_step)
        cell_mask = cells.mask[cells.steps, self._band_indices].repeat(self._frames_per_step, axis=0)
        mask = source.time_frequency_mask[start:stop] & cell_mask[: stop - start]
        weight = _sum_weights(source.snr[start:stop][mask])
        frames = slice(start, stop)

        @cache
        def get_estimate() -> TdoaEstimate:
            if not self._localizer or weight > self._parameters.min_dominant_fraction * source_weight:
                return source.tdoa_estimate
            return self._separator.localize_bins(self._localizer, self._temperature, source, frames, mask)

        return Candidate(
            source=source,
            source_index=source_index,
            frames=frames,
            mask=mask,
            confidence=cells.confidence,
            sound_class=cells.sound_class,
            weight=weight,
            get_estimate=get_estimate,
        )


def _sum_weights(snr: FloatArray) -> float:
    """Compress the bins' levels, as the GCC does, and sum them."""
    return float(np.sqrt(snr).sum())


def _compute_snr_db(excess_snr: FloatArray, noise_floor: FloatArray, parameters: SongParameters) -> float:
    """Return the mean signal power of the strongest frames over the noise power of the entire band."""
    signal_powers = np.sort(excess_snr @ noise_floor)
    rank = int(parameters.snr_frame_quantile * len(signal_powers))
    return float(10 * np.log10(max(signal_powers[rank:].mean() / noise_floor.sum(), MIN_SNR)))


def _compute_band_hz(snr: FloatArray, band: StftBand, parameters: SongParameters) -> tuple[int, int]:
    """Return the band that a spectrogram shows: the quantiles are of the log SNR, not of the energy."""
    cumulative = np.cumsum(np.log(np.maximum(snr, 1)).sum(axis=0) + MIN_BIN_WEIGHT)
    edge_indices = np.searchsorted(cumulative, cumulative[-1] * np.array(parameters.band_quantiles))
    low_hz, high_hz = band.frequencies_hz[edge_indices]
    half_bin_hz = SAMPLE_RATE_HZ / band.n_fft / 2
    return int(low_hz - half_bin_hz), int(high_hz + half_bin_hz)
