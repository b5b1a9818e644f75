"""The latest songs of a large store, which are shown while its first census reads all of them."""

from dataclasses import replace
from datetime import UTC, datetime

from station.results.assignment import extend_assignment
from station.results.corrections_csv import read_corrections_csv
from station.results.dataset import EventDataset
from station.results.effort import clip_runs
from station.results.readers import EventDetail, read_stored_events
from station.results.season import SeasonResults
from station.results.site_summary import summarize_sites
from station.results.song_table import SongTable
from station_tools.reporting.season_view import SeasonView

PREVIEW_RECORD_COUNT = 5000
MIN_STORE_RECORD_COUNT = 25_000  # fewer are read within a second


def load_preview(dataset: EventDataset) -> SeasonView | None:
    """Return the latest songs, or None if the store is small or has results, and so opens quickly."""
    with dataset.open_store("songs") as store:
        last_number = store.get_last_number()
        if last_number < MIN_STORE_RECORD_COUNT or dataset.results.path.exists():
            return None
        records = store.read_songs(last_number - PREVIEW_RECORD_COUNT)
        songs = SongTable.from_events(read_stored_events(records, dataset.path, EventDetail.AVAILABLE))
    with dataset.open_library() as library:
        season = SeasonResults(
            songs=songs,
            assignment=extend_assignment(songs, songs.key[:0], None),
            snapshots=dataset.read_deployments(),
            theme_names=library.read_theme_names() if library else None,
            listed_names=read_corrections_csv(dataset.corrections_path),
            log=[],
        )
    # The listening before those songs would look like silence.
    times_s = songs.time_s[songs.is_dated]
    start = datetime.fromtimestamp(max(0, float(times_s.min())), UTC) if len(times_s) else datetime.now(UTC)
    summaries = summarize_sites(dataset, season)
    return SeasonView(season, [replace(site, runs=clip_runs(site.runs, start, None)) for site in summaries])
