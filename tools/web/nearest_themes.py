"""The library's themes under the names that the pages show, and those that are nearest to a song."""

from contextlib import suppress
from dataclasses import dataclass, replace

from station.core.events import SongEvent
from station.identification.encoder import SiameseEncoder
from station.identification.features import SongFeatures
from station.identification.library import EntryStatus, Library, LibraryEntry
from station.identification.theme_matcher import ThemeMatcher
from station.results.season import SeasonResults
from station_tools.web.workspace import Workspace

NEAREST_THEME_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class ThemeExample:
    """A theme, with the library's first example of it."""

    name: str
    example_id: int
    similarity: float | None = None


def list_library_themes(library: Library, season: SeasonResults) -> list[tuple[str, LibraryEntry]]:
    """Return each theme after its current name, which a correction may have changed."""
    names = {theme_id: name for name, theme_id in season.labels.theme_ids.items()}
    return [
        (names.get(entry.uid, entry.name), entry) for entry in library.list_entries() if entry.kind == "theme"
    ]


def find_nearest_themes(workspace: Workspace, season: SeasonResults, song_id: str) -> list[ThemeExample]:
    """Return the most similar themes, or none without a library or the song's features."""
    dataset = workspace.dataset
    features = _read_features(workspace, season, song_id)
    with dataset.open_library() as library:
        if not (library and features):
            return []
        themes = list_library_themes(library, season)
        names = {entry.id: name for name, entry in themes}
        # Enrolled themes would calibrate an open-set threshold, which a ranking does not need.
        remaining = [replace(entry, status=EntryStatus.LEARNED) for _, entry in themes]
        matcher = ThemeMatcher(library, SiameseEncoder(dataset.config.models.encoder), dataset.band_hz)
        examples = []
        for _ in range(NEAREST_THEME_COUNT):
            matcher.load_themes(remaining)
            nearest = matcher.find_nearest_theme(features)
            if not nearest:
                break
            theme = nearest.theme
            examples.append(
                ThemeExample(
                    name=names[theme.id], example_id=theme.example_ids[0], similarity=nearest.similarity
                )
            )
            remaining = [entry for entry in remaining if entry.id != theme.id]
    return sorted(examples, key=lambda example: -(example.similarity or 0))


def _read_features(workspace: Workspace, season: SeasonResults, song_id: str) -> SongFeatures | None:
    """Features that are damaged, or of another band than the dataset's, are computed from the audio."""
    band_hz = workspace.dataset.band_hz
    with workspace.dataset.open_store("features") as store:
        event = store.find_value(SongEvent, song_id)
        serialized = store.read_features(song_id)
    snapshot = season.snapshots.get(event.deployment) if event else None
    if serialized and (not snapshot or tuple(snapshot["detect"]["band_hz"]) == band_hz):
        with suppress(ValueError):
            return SongFeatures.from_bytes(serialized, band_hz)
    waveform = workspace.audio.read_song(song_id)
    return None if waveform is None else SongFeatures.from_audio(waveform, band_hz)
