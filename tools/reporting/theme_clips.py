"""Select and encode the audio examples on each bird's card."""

from dataclasses import dataclass

import numpy as np

from station.core.constants import SAMPLE_RATE_HZ
from station.identification.features import BandHz
from station.results.season import SeasonResults
from station.results.spectrograms import TILE_S, draw_tile
from station.storage.clip_store import ClipStore
from station_tools.reporting.pages import encode_audio_url, encode_image_url
from station_tools.reporting.site_selection import SelectedBird

MAX_CLIP_COUNT = 150  # per report, which bounds its size
MAX_CLIPS_PER_CARD = 4


@dataclass(frozen=True, kw_only=True)
class ThemeClip:
    """One of a bird's songs, as data URLs."""

    theme: str | None
    song_id: str
    spectrogram_url: str
    audio_url: str


class ThemeClipSelector:
    """Divides the report's MAX_CLIP_COUNT clips among its cards."""

    def __init__(
        self, season: SeasonResults, clip_store: ClipStore | None, band_hz: BandHz, card_count: int
    ) -> None:
        self._season = season
        self._clip_store = clip_store
        self._band_hz = band_hz
        self._clips_per_card = min(MAX_CLIPS_PER_CARD, max(1, MAX_CLIP_COUNT // max(1, card_count)))
        self._remaining_clip_count = MAX_CLIP_COUNT
        self._stored_rows = season.songs.find_id_rows(
            clip_store.list_shuffled_ids("song") if clip_store else ()
        )

    def select_clips(self, bird: SelectedBird) -> list[ThemeClip]:
        """Return the bird's most certain and clearest stored song of each of its frequent themes."""
        season = self._season
        rows = np.intersect1d(bird.rows, self._stored_rows)
        probability = np.nan_to_num(season.birds.probability[rows]).round(1)
        rows = rows[np.lexsort((-season.songs.snr_db[rows], -probability))]
        themes = season.labels.theme[rows]
        stored_themes = themes.count_values()
        ranked_themes: list[str | None] = [theme for theme in bird.songs_by_theme if theme in stored_themes]
        clips = []
        for theme in (ranked_themes or [None])[: min(self._clips_per_card, self._remaining_clip_count)]:
            for song_id in season.songs.get_ids(rows[themes.match_values({theme})][:1]):
                waveform = self._clip_store.read_clip(song_id) if self._clip_store else None
                if waveform is None:
                    continue
                clip = ThemeClip(
                    theme=theme,
                    song_id=song_id,
                    spectrogram_url=encode_image_url(draw_tile(waveform, self._band_hz)),
                    audio_url=encode_audio_url(waveform[: int(TILE_S * SAMPLE_RATE_HZ)]),
                )
                clips.append(clip)
        self._remaining_clip_count -= len(clips)
        return clips
