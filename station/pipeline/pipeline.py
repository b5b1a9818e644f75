"""Audio blocks in, detections out: the one path for live audio and for recordings."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from station.audio.selections import MAX_SELECTION_S, Selection
from station.core.arrays import FloatArray
from station.core.errors import InputError
from station.core.events import Temperature
from station.dsp.stft import StftBand
from station.localization.geodesy import add_wgs84_coordinates
from station.localization.result import LocalizationResult
from station.pipeline.event_builder import Conditions, Detection, EventBuilder
from station.pipeline.extractor import SongExtractor
from station.pipeline.rejections import RejectedSound
from station.pipeline.selected_sound import SelectionAnalyzer
from station.pipeline.songs import LocalizedSegment
from station.pipeline.sources import MIN_BAND_RATIO, AnyRecording, AudioSource, InMemoryRecording

MAX_LOW_TO_HIGH_RATIO = 0.9  # of a band that a low sample rate has narrowed


class Pipeline:
    """Processes one uninterrupted stream."""

    def __init__(self, builder: EventBuilder, source: AudioSource) -> None:
        self._builder = builder
        self._source = source
        self._extractor = _create_extractor(builder, source)

    @property
    def samples_until_next_decision(self) -> int:
        """How many samples the next block may hold without delaying any song."""
        return self._extractor.samples_until_next_decision

    def process_block(self, block: FloatArray, conditions: Conditions) -> list[Detection]:
        """Return the songs that end with `block`, of shape (microphones, samples)."""
        segments = self._extractor.process_block(block, conditions.temperature)
        return [self._builder.build_detection(segment, self._source, conditions) for segment in segments]

    def flush(self, conditions: Conditions) -> list[Detection]:
        """End the stream, and return the songs that were still open."""
        segments = self._extractor.flush(conditions.temperature)
        return [self._builder.build_detection(segment, self._source, conditions) for segment in segments]


def find_rejected_sounds(
    builder: EventBuilder, source: AudioSource, blocks: Iterable[FloatArray]
) -> Iterator[RejectedSound]:
    """Yield the sounds of a stream that a `Pipeline` does not report. Its songs are not identified."""
    rejected: deque[LocalizedSegment] = deque()
    extractor = _create_extractor(builder, source, rejected.append)
    temperature = builder.config.array.temperature

    def collect_rejections(songs: Iterator[LocalizedSegment]) -> Iterator[RejectedSound]:
        deque(songs, maxlen=0)  # the extractor is a generator, and runs only as its songs are consumed
        while rejected:
            yield RejectedSound.from_segment(rejected.popleft(), source)

    for block in blocks:
        yield from collect_rejections(extractor.process_block(block, temperature))
    yield from collect_rejections(extractor.flush(temperature))


def localize_selection(
    builder: EventBuilder,
    recording: AnyRecording,
    source: AudioSource,
    selection: Selection,
    temperature: Temperature,
) -> LocalizedSegment:
    """Return the strongest source in a selection, bird or not, with the selection's own boundaries."""
    analyzer = SelectionAnalyzer(
        recording=recording,
        localizer=builder.localizer,
        classifier=builder.classifier,
        band=_select_band(builder.config.detect.band_hz, source, selection.band_hz),
        temperature=temperature,
    )
    return analyzer.extract_strongest_source(selection.start_s, selection.end_s)


def localize_clip(builder: EventBuilder, clip: InMemoryRecording) -> LocalizationResult:
    """Localize the strongest source in a clip, as a selection that fills it."""
    if clip.duration_s > MAX_SELECTION_S:
        raise InputError(f"clip: over {MAX_SELECTION_S:g} s long; cut it, or use analyze_audio")
    array = builder.config.array
    source = AudioSource.from_recording(clip, builder.config, None)
    selection = Selection(start_s=0.0, end_s=clip.duration_s)
    result = localize_selection(builder, clip, source, selection, array.temperature).tdoa_estimate.result
    return replace(result, position=add_wgs84_coordinates(result.position, array.origin))


def _create_extractor(
    builder: EventBuilder, source: AudioSource, on_rejection: Callable[[LocalizedSegment], None] | None = None
) -> SongExtractor:
    settings = builder.config.detect
    band = _select_band(settings.band_hz, source)
    return SongExtractor(
        builder.localizer, builder.classifier, band, source.channel_count, settings, on_rejection=on_rejection
    )


def _select_band(
    configured_hz: tuple[float, float], source: AudioSource, selected_hz: tuple[float, float] | None = None
) -> StftBand:
    """Intersect the configured band with a selection's, unless too little of them overlaps."""
    low_hz, high_hz = configured_hz
    if selected_hz:
        low_hz = max(low_hz, selected_hz[0])
        high_hz = min(high_hz, selected_hz[1])
        if high_hz <= MIN_BAND_RATIO * low_hz:
            low_hz, high_hz = selected_hz
    high_hz = min(high_hz, source.max_frequency_hz)
    return StftBand.from_frequencies(min(low_hz, MAX_LOW_TO_HIGH_RATIO * high_hz), high_hz)
