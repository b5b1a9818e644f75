"""Localize and beamform the strongest source in a selection, without segmentation or rejection.

A long selection is analysed in windows, which bounds the memory for any length and array.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Temperature
from station.detection.sound_classifier import SoundClassifier
from station.dsp.noise_floor import estimate_noise_floor
from station.dsp.stft import StftBand
from station.localization.localizer import Localizer, TdoaEstimate
from station.localization.separation import SourceSeparator
from station.pipeline.extractor import SONG_EXTRACTOR_PARAMETERS
from station.pipeline.songs import ClipAnalyzer, LocalizedSegment
from station.pipeline.sources import AnyRecording

# Audio around a window, from which its noise floor is estimated.
PRE_ROLL_S = 3.0
POST_ROLL_S = 1.0
MAX_WINDOW_CHANNEL_S = 160  # the duration times the channel count; each takes 1.3 MB


@dataclass(frozen=True, kw_only=True)
class SelectionAnalyzer:
    """Analyses the selections of one recording in one band."""

    recording: AnyRecording
    localizer: Localizer | None
    classifier: SoundClassifier
    band: StftBand
    temperature: Temperature

    def extract_strongest_source(self, start_s: float, end_s: float) -> LocalizedSegment:
        """Return the source that dominates the selection, with the selection's own boundaries."""
        window_count = max(
            1, math.ceil((end_s - start_s) * self.recording.channel_count / MAX_WINDOW_CHANNEL_S)
        )
        edges_s = np.linspace(start_s, end_s, window_count + 1).tolist()
        windows_s = list(itertools.pairwise(edges_s))
        segments = [self._analyze_window(*window_s) for window_s in windows_s]
        dominant = max(segments, key=lambda segment: _rank_source(segment, segments))
        estimate = dominant.tdoa_estimate
        for index, segment in enumerate(segments):
            is_dominant = segment is dominant or estimate.is_same_source(segment.tdoa_estimate)
            if estimate.result.evidence and not is_dominant:
                segments[index] = self._analyze_window(*windows_s[index], estimate)

        # Each waveform has a margin around its window, which only the outer ends retain.
        edges = [round(edge_s * SAMPLE_RATE_HZ) for edge_s in edges_s]
        cuts = itertools.pairwise([segments[0].start_sample, *edges[1:-1], segments[-1].stop_sample])
        waveforms = [
            segment.waveform[first - segment.start_sample : last - segment.start_sample]
            for segment, (first, last) in zip(segments, cuts, strict=True)
        ]
        return replace(
            dominant,
            start_sample=edges[0],
            stop_sample=edges[-1],
            waveform=np.concatenate(waveforms),
            confidence=max(segment.confidence for segment in segments),
            speech_probability=dominant.speech_probability if window_count == 1 else None,
        )

    def _analyze_window(
        self, start_s: float, end_s: float, estimate: TdoaEstimate | None = None
    ) -> LocalizedSegment:
        """Return the strongest source, or that of `estimate`, with the sample range of its waveform."""
        band = self.band
        read_start_s = max(0.0, start_s - PRE_ROLL_S)
        audio = np.concatenate(list(self.recording.read_blocks(read_start_s, end_s + POST_ROLL_S)), axis=1)
        min_clip_samples = SONG_EXTRACTOR_PARAMETERS.min_clip_frames * band.n_fft
        if audio.shape[1] < min_clip_samples:
            audio = np.pad(audio, ((0, 0), (0, min_clip_samples - audio.shape[1])))
        # The selection was drawn on one channel; the arrivals at the other channels are earlier or later.
        max_lag_samples = (
            self.localizer.grid.compute_max_lag_samples(self.temperature) if self.localizer else 0
        )
        margin_samples = max(max_lag_samples // 2, min_clip_samples)
        offset = round(read_start_s * SAMPLE_RATE_HZ)
        start = max(0, round(start_s * SAMPLE_RATE_HZ) - offset - margin_samples)
        stop = round(end_s * SAMPLE_RATE_HZ) - offset + margin_samples

        separator = SourceSeparator(audio[:, start:stop], estimate_noise_floor(audio, band), band)
        analyzer = ClipAnalyzer(separator, self.localizer, self.classifier, band, self.temperature)
        source = (
            separator.extract_source_at(estimate)
            if estimate
            else separator.extract_strongest_source(self.localizer, self.temperature)
        )
        segment = analyzer.create_segment(
            analyzer.create_whole_candidate(source), source.tdoa_estimate, offset=0
        )
        start_sample = offset + start
        return replace(segment, start_sample=start_sample, stop_sample=start_sample + len(segment.waveform))


def _rank_source(segment: LocalizedSegment, segments: list[LocalizedSegment]) -> tuple[float, float]:
    """Return the significance of all windows with the same source, and then the window's own SNR."""
    estimate = segment.tdoa_estimate
    agreeing = (other.tdoa_estimate for other in segments if estimate.is_same_source(other.tdoa_estimate))
    return sum(other.peak_ratio**2 for other in agreeing), segment.snr_db
