"""Render a dataset's census, daily activity and listening effort as one self-contained HTML page."""

from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from msgspec import structs

from station.census.territory import TERRITORY_ESTIMATOR
from station.core.errors import InputError
from station.core.outputs import compute_file_digest
from station.inference.model_card import SHIPPED_MODEL_DIRECTORY
from station.results.dataset import EventDataset
from station.results.individuals import list_separated_names
from station.results.season import SeasonResults
from station.results.site_summary import SiteSummary, summarize_sites
from station.results.spectrograms import TILE_S, TILE_SIZE_PX
from station.storage.clip_store import ClipStore
from station.storage.paths import CLIPS_FILENAME
from station_tools.reporting.map_figure import MAX_POINT_COUNT, create_map
from station_tools.reporting.pages import create_import_map, render_template
from station_tools.reporting.season_view import SeasonView
from station_tools.reporting.site_selection import SelectedBird, SiteSelection
from station_tools.reporting.theme_clips import ThemeClip, ThemeClipSelector
from station_tools.reporting.time_figures import create_season_grid, create_song_lanes

MAX_SITE_COUNT = 25
MAX_GAP_CAUSE_COUNT = 20
MAX_CARD_COUNT = 200  # divided among the sites, which bounds the page's size
INFERENCE_SONG_COUNT = 200  # of each site


@dataclass(frozen=True, kw_only=True)
class Card:
    """The section of one bird."""

    bird: SelectedBird
    separated_names: list[str]  # of the birds that sang at once or in turns with it
    is_corrected: bool
    clips: list[ThemeClip]


@dataclass(frozen=True, kw_only=True)
class SiteSection:
    """The section of one site. A figure is None if there is nothing to plot."""

    selection: SiteSelection
    map: dict[str, Any] | None
    is_array_inferred: bool
    grid: dict[str, Any] | None
    lanes: dict[str, Any] | None
    gap_counts: list[tuple[str, int]]  # by cause, the most frequent first
    cards: list[Card]


def render_report(dataset: EventDataset, season: SeasonResults) -> str:
    """Return the HTML of the report on a season of `dataset`."""
    sections = _create_sections(dataset, season)
    deployment_ids = {name for section in sections for name in section.selection.site.summary.deployments}
    snapshots = {key: value for key, value in season.snapshots.items() if key in deployment_ids}
    with dataset.open_library() as library:
        library_revision = library.get_revision() if library else None
    return render_template(
        "report.html",
        sections=sections,
        snapshots=snapshots,
        model_roles={role for snapshot in snapshots.values() for role in snapshot["models"]},
        shipped_models={
            compute_file_digest(path): path.name for path in SHIPPED_MODEL_DIRECTORY.glob("*.tflite")
        },
        has_confidence=any(
            np.isfinite(season.songs.confidence[section.selection.rows]).any() for section in sections
        ),
        has_positions=any(section.selection.located_count for section in sections),
        correction_count=len(season.corrections),
        version=version("chingolo"),
        estimator=TERRITORY_ESTIMATOR,
        library_revision=library_revision,
        tile_size_px=TILE_SIZE_PX,
        tile_s=TILE_S,
        max_frequency_khz=dataset.band_hz[1] / 1000,
        import_map=create_import_map(),
    )


def _create_sections(dataset: EventDataset, season: SeasonResults) -> list[SiteSection]:
    is_selected = dataset.select_songs(season)
    summaries = summarize_sites(dataset, season)
    site_count = len(summaries)
    if site_count > MAX_SITE_COUNT:
        raise InputError(f"{dataset.path}: has {site_count} sites, over {MAX_SITE_COUNT}; choose with --only")
    inferred_sites = {summary.site for summary in summaries if not summary.array.microphones}
    view = SeasonView(season, [_complete_array(dataset, season, summary) for summary in summaries])
    selections = [
        SiteSelection(site=site, is_selected=is_selected & site.is_at_site) for site in view.sites.values()
    ]
    separated_names = list_separated_names(season)
    displayed = [selection.birds[: MAX_CARD_COUNT // site_count] for selection in selections]
    has_clips = (dataset.path / CLIPS_FILENAME).is_file()
    with closing(ClipStore(dataset.path)) if has_clips else nullcontext() as clip_store:
        selector = ThemeClipSelector(season, clip_store, dataset.band_hz, sum(map(len, displayed)))
        return [
            SiteSection(
                selection=selection,
                map=create_map(selection, max_point_count=MAX_POINT_COUNT // site_count),
                is_array_inferred=selection.site.summary.site in inferred_sites,
                grid=create_season_grid(selection),
                lanes=create_song_lanes(selection),
                gap_counts=Counter(run.ended_by for run in selection.site.summary.runs).most_common(
                    MAX_GAP_CAUSE_COUNT
                ),
                cards=[
                    Card(
                        bird=bird,
                        separated_names=separated_names.get(bird.name, []),
                        is_corrected=bool(season.birds.is_corrected[bird.rows].any()),
                        clips=selector.select_clips(bird),
                    )
                    for bird in birds
                ],
            )
            for selection, birds in zip(selections, displayed, strict=True)
        ]


def _complete_array(dataset: EventDataset, season: SeasonResults, summary: SiteSummary) -> SiteSummary:
    """Take what no deployment or config tells about a site's array from a sample of its events."""
    rows = np.flatnonzero(season.labels.site.match_values({summary.site}) & season.songs.is_located)
    if summary.array.microphones or not len(rows):
        return summary
    from station_tools.reporting.array_inference import infer_array  # scipy takes 0.5 s to import

    is_sampled = np.zeros(len(season.songs), bool)
    is_sampled[rows[:: len(rows) // INFERENCE_SONG_COUNT + 1]] = True
    array = infer_array([event for _, event in dataset.read_events(season, is_sampled)])
    return replace(summary, array=structs.replace(array, origin=summary.array.origin or array.origin))
