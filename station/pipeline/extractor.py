"""Song extraction: activity detection, source separation and segmentation over a ring buffer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from station.config.schema import DetectConfig
from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Temperature
from station.detection.activity import ACTIVITY_PARAMETERS, ActivityDetector, ActivitySegment
from station.detection.band_energy import BAND_ENERGY_PARAMETERS, DECISION_HOP_SAMPLES
from station.detection.sound_classifier import SoundClass, SoundClassifier
from station.dsp.ring_buffer import RingBuffer
from station.dsp.stft import StftBand
from station.localization.localizer import Localizer
from station.localization.separation import SourceSeparator
from station.pipeline.song_parts import merge_song_parts
from station.pipeline.songs import Candidate, ClipAnalyzer, LocalizedSegment

MAX_BLOCK_SAMPLES = 2**16  # longer blocks are split, which bounds the ring buffer's capacity


@dataclass(frozen=True, kw_only=True)
class SongExtractorParameters:
    """Parameters of the song extractor. Steps are of DECISION_HOP_SAMPLES.

    Tuned on rendered scenes and the real recordings of docs/measurements.md.
    """

    min_clip_frames: int = 4  # the shortest clip to analyse, in multiples of n_fft
    end_tolerance_steps: int = 3  # a song that ends later than this after the last active step is incomplete
    resume_overlap_steps: int = (
        2  # the next analysis of a segment starts this much before the unreported part
    )
    duplicate_overlap_fraction: float = 0.5  # of a song; with more overlap it can duplicate a reported song


SONG_EXTRACTOR_PARAMETERS = SongExtractorParameters()


class SongExtractor:
    """Extracts the songs of one continuous multichannel stream."""

    def __init__(
        self,
        localizer: Localizer | None,
        classifier: SoundClassifier,
        band: StftBand,
        channel_count: int,
        settings: DetectConfig,
        *,
        on_rejection: Callable[[LocalizedSegment], None] | None = None,
        parameters: SongExtractorParameters = SONG_EXTRACTOR_PARAMETERS,
    ) -> None:
        """`on_rejection` is called with each sound that triggered the detector and is not reported."""
        self._localizer = localizer
        self._on_rejection = on_rejection
        self._min_confidence = 1 - settings.sensitivity
        self._classifier = classifier
        self._band = band
        self._duration_limits_s = settings.duration_s
        self._parameters = parameters
        max_lookback_s = settings.duration_s[1] + 2 * ACTIVITY_PARAMETERS.hangover_s
        self._max_lookback_samples = _round_down_to_step(int(max_lookback_s * SAMPLE_RATE_HZ))
        history_samples = max(
            self._max_lookback_samples + ACTIVITY_PARAMETERS.report_interval_steps * DECISION_HOP_SAMPLES,
            BAND_ENERGY_PARAMETERS.warm_up_steps * DECISION_HOP_SAMPLES,
        )
        self._ring_buffer = RingBuffer(channel_count, history_samples + 2 * MAX_BLOCK_SAMPLES)
        self._activity_detector = ActivityDetector(self._ring_buffer, band, channel_count)
        self._rejected_until_sample = 0
        self._resume_sample = 0  # all songs that start earlier have been reported
        self._completed_songs: list[LocalizedSegment] = []  # that end after it

    @property
    def samples_until_next_decision(self) -> int:
        """The number of further samples before a song can end."""
        return self._activity_detector.samples_until_next_decision

    def process_block(self, block: FloatArray, temperature: Temperature) -> Iterator[LocalizedSegment]:
        """Yield the songs that a block of shape (channels, samples) completes."""
        for offset in range(0, block.shape[1], MAX_BLOCK_SAMPLES):
            self._ring_buffer.write(block[:, offset : offset + MAX_BLOCK_SAMPLES])
            for segment in self._activity_detector.detect_segments():
                yield from self._extract_songs(segment, temperature, is_end_of_stream=False)

    def flush(self, temperature: Temperature) -> Iterator[LocalizedSegment]:
        """Yield the remaining songs at the end of the stream."""
        for segment in self._activity_detector.detect_segments(is_end_of_stream=True):
            yield from self._extract_songs(segment, temperature, is_end_of_stream=True)

    def _extract_songs(
        self, segment: ActivitySegment, temperature: Temperature, *, is_end_of_stream: bool
    ) -> list[LocalizedSegment]:
        """Return the segment's new complete songs. Incomplete songs are analysed again at its next report."""
        band = self._band
        start_sample = max(segment.start_sample, self._resume_sample)
        if segment.stop_sample - start_sample < self._parameters.min_clip_frames * band.n_fft:
            return []
        audio = self._ring_buffer.read(start_sample, segment.stop_sample)
        stft = self._activity_detector.frame_cache.compute_band_stft(audio, start_sample)
        separator = SourceSeparator(audio, segment.noise_floor, band, stft=stft)
        analyzer = ClipAnalyzer(separator, self._localizer, self._classifier, band, temperature)
        cutoff_sample = self._compute_cutoff_sample(segment)
        incomplete_ranges = []
        songs: list[LocalizedSegment] = []
        sounds = list(
            analyzer.find_candidates(self._duration_limits_s, with_other_sounds=bool(self._on_rejection))
        )
        rejected = [sound for sound in sounds if sound.sound_class is not SoundClass.BIRD]
        parts = (sound for sound in sounds if sound.sound_class is SoundClass.BIRD)
        for candidate in merge_song_parts(parts, band, self._duration_limits_s[1]):
            sample_range = analyzer.get_sample_range(candidate, start_sample)
            if sample_range[1] > cutoff_sample and not is_end_of_stream:
                incomplete_ranges.append(sample_range)
            elif candidate.confidence >= self._min_confidence:
                song = analyzer.create_segment(candidate, candidate.get_estimate(), start_sample)
                if not any(self._is_duplicate(song, other) for other in self._completed_songs + songs):
                    songs.append(song)
            else:
                rejected.append(candidate)

        if segment.has_ended and incomplete_ranges:
            self._activity_detector.reopen_segment(segment, max(stop for _, stop in incomplete_ranges))
        if incomplete_ranges or songs or not segment.has_ended:
            incomplete_starts = [start for start, _ in incomplete_ranges]
            self._resume_sample = max(start_sample, self._compute_resume_sample(segment, incomplete_starts))
        self._report_rejections(analyzer, rejected, start_sample)
        self._completed_songs = [
            song for song in self._completed_songs + songs if song.stop_sample > self._resume_sample
        ]
        return sorted(songs, key=lambda song: song.start_sample)

    def _report_rejections(self, analyzer: ClipAnalyzer, rejected: Sequence[Candidate], offset: int) -> None:
        """A segment that continues is analysed again, so skip what an earlier analysis has reported."""
        if not self._on_rejection:
            return
        reported_until_sample = self._rejected_until_sample
        for candidate in sorted(rejected, key=lambda candidate: candidate.frames.start):
            start_sample, stop_sample = analyzer.get_sample_range(candidate, offset)
            if (start_sample + stop_sample) // 2 > reported_until_sample:
                self._on_rejection(analyzer.create_segment(candidate, candidate.source.tdoa_estimate, offset))
                self._rejected_until_sample = max(self._rejected_until_sample, stop_sample)

    def _compute_cutoff_sample(self, segment: ActivitySegment) -> int:
        """Return the latest end of a complete song; a song that ends later may continue after the segment."""
        if segment.has_ended:
            return segment.activity_stop_sample + self._parameters.end_tolerance_steps * DECISION_HOP_SAMPLES
        return segment.stop_sample - int(ACTIVITY_PARAMETERS.hangover_s * SAMPLE_RATE_HZ)

    def _compute_resume_sample(self, segment: ActivitySegment, incomplete_starts: Sequence[int]) -> int:
        """Return the start of the next analysis, which includes the incomplete songs."""
        unreported_sample = min([self._compute_cutoff_sample(segment), *incomplete_starts])
        overlap_samples = self._parameters.resume_overlap_steps * DECISION_HOP_SAMPLES
        return max(
            _round_down_to_step(unreported_sample) - overlap_samples,
            segment.stop_sample - self._max_lookback_samples,
        )

    def _is_duplicate(self, song: LocalizedSegment, previous: LocalizedSegment) -> bool:
        """Return whether `song` repeats a song from an earlier analysis of the same segment."""
        overlap_start = max(song.start_sample, previous.start_sample)
        overlap_stop = min(song.stop_sample, previous.stop_sample)
        song_samples = song.stop_sample - song.start_sample
        if overlap_stop - overlap_start <= self._parameters.duplicate_overlap_fraction * song_samples:
            return False
        estimate = song.tdoa_estimate
        return estimate.is_same_source(previous.tdoa_estimate) or not estimate.result.evidence


def _round_down_to_step(sample: int) -> int:
    return sample // DECISION_HOP_SAMPLES * DECISION_HOP_SAMPLES
