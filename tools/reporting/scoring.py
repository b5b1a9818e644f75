"""Score the labels of a validation sample: precision, recall and the accuracy of theme identification."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from station.core.errors import InputError
from station.results.categorical import MISSING
from station.results.dataset import EventDataset
from station.results.season import SeasonResults
from station.storage.clip_store import MINUTE_S
from station_tools.reporting.sample_key import (
    MINUTE_TABLE_FILENAME,
    PAGE_FILENAME,
    SONG_TABLE_FILENAME,
    SampleKey,
    parse_minute_id,
)
from station_tools.reporting.sample_labels import SampleLabels, read_labels, read_page_labels, read_song_table
from station_tools.reporting.statistics import ClusterCount, estimate_proportion

Interval = tuple[float, float]  # start and end within a capture run, in seconds

ONSET_TOLERANCE_S = 1.0  # between a labelled onset and a detection's start


def score_sample(dataset: EventDataset, directory: Path) -> list[dict[str, Any]]:
    """Return the records that `station-tools validate` prints. Unlabelled files are ignored."""
    key = SampleKey.from_directory(directory)
    season = dataset.load_season()
    if not is_drawn_from(key, season):
        raise InputError(f"{directory}: was drawn from other songs than {dataset.path}; name the same store")
    labels = read_labels(directory, key)
    if not (labels.minutes or any(key.songs[filename] for filename in labels.songs)):
        raise InputError(
            f"{directory}: has no labels yet; "
            f"open {PAGE_FILENAME}, and fill in {SONG_TABLE_FILENAME} and {MINUTE_TABLE_FILENAME}"
        )
    return score_labels(season, key, labels)


def is_drawn_from(key: SampleKey, season: SeasonResults) -> bool:
    """Return whether the season has every song of a sample."""
    return MISSING not in season.songs.find_id_rows(filter(None, key.songs.values()))


def score_labels(season: SeasonResults, key: SampleKey, labels: SampleLabels) -> list[dict[str, Any]]:
    """Return the three measures of a sample that `is_drawn_from` the season."""
    precision_counts, theme_counts = _score_songs(season, key, labels)
    return [
        _format_score("precision", precision_counts),
        _format_score("recall", _score_minutes(season, key, labels)),
        _format_score("theme named right", theme_counts),
    ]


def read_bird_labels(directory: Path) -> dict[Path, bool]:
    """Return whether the user labelled each song file of a sample as a bird. Decoys are included."""
    key = SampleKey.from_directory(directory)
    labels = read_page_labels(directory, key).songs | read_song_table(directory, key)
    return {directory / filename: label.is_bird for filename, label in labels.items()}


def count_matched_onsets(onsets_s: Sequence[float], detections: Sequence[Interval]) -> int:
    """Match labelled onsets and detections one to one, greedily, and return the number of pairs.

    An onset matches a detection that contains it or that starts within ONSET_TOLERANCE_S. In order of time,
    each onset takes the matching detection that ends first.
    """
    unmatched = sorted(detections, key=lambda detection: detection[1])
    for onset_s in sorted(onsets_s):
        for index, (start_s, end_s) in enumerate(unmatched):
            if start_s - ONSET_TOLERANCE_S <= onset_s <= max(end_s, start_s + ONSET_TOLERANCE_S):
                del unmatched[index]
                break
    return len(detections) - len(unmatched)


def _score_songs(
    season: SeasonResults, key: SampleKey, labels: SampleLabels
) -> tuple[list[ClusterCount], list[ClusterCount]]:
    """Return the trials of precision and of theme identification. Decoys count in neither."""
    precision_counts = []
    theme_counts = []
    for filename, label in labels.songs.items():
        song_id = key.songs[filename]
        if not song_id:
            continue
        precision_counts.append(ClusterCount(success_count=label.is_bird, trial_count=1))
        if label.theme:
            # The station's own results are scored, so corrections of single songs are not applied.
            theme = season.labels.identified_theme.get_value(season.songs.find_id_rows([song_id])[0]) or ""
            is_correct = label.theme.casefold() == theme.casefold()
            theme_counts.append(ClusterCount(success_count=is_correct, trial_count=1))
    return precision_counts, theme_counts


def _score_minutes(season: SeasonResults, key: SampleKey, labels: SampleLabels) -> list[ClusterCount]:
    """Return the trials of recall. Each minute is a cluster, because its songs tend to be missed together."""
    songs = season.songs
    recall_counts = []
    for filename, offsets_s in labels.minutes.items():
        run_id, minute_start_s = parse_minute_id(key.minutes[filename])
        rows = songs.rows_by_source.get(run_id, songs.number[:0])
        starts_s = songs.start_s[rows] - minute_start_s
        ends_s = starts_s + songs.duration_s[rows]
        is_near = (ends_s > -MINUTE_S) & (starts_s < 2 * MINUTE_S)
        detections = list(zip(starts_s[is_near].tolist(), ends_s[is_near].tolist(), strict=True))
        matched_count = count_matched_onsets(offsets_s, detections)
        recall_counts.append(ClusterCount(success_count=matched_count, trial_count=len(offsets_s)))
    return recall_counts


def _format_score(measure: str, clusters: Sequence[ClusterCount]) -> dict[str, Any]:
    estimate = estimate_proportion(clusters)
    if estimate is None:
        return {"measure": measure, "value": None, "low": None, "high": None, "right": 0, "of": 0}
    return {
        "measure": measure,
        "value": round(estimate.proportion, 3),
        "low": abs(round(estimate.lower_bound, 3)),  # a rounding error could give -0.0
        "high": round(estimate.upper_bound, 3),
        "right": estimate.success_count,
        "of": estimate.trial_count,
    }
