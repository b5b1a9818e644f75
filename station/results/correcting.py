"""Make, log and undo the corrections of a dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from station.core.database import is_writable
from station.core.errors import InputError
from station.results.corrections import CorrectedField, Correction
from station.results.dataset import EventDataset
from station.results.editing import Change, create_correction, create_site_correction, list_changes
from station.results.season import SeasonResults


@dataclass(frozen=True, kw_only=True)
class CorrectionResult:
    """What a correction, or undoing one, has changed."""

    number: int | None  # in the log; None if there was nothing to do
    changes: list[Change]
    season: SeasonResults = field(repr=False)  # the state afterwards


def select_field(
    *, name: str | None, theme: str | None, species: str | None, not_bird: bool
) -> tuple[CorrectedField, str]:
    """Return the one field that is given, and its value."""
    values = {
        CorrectedField.INDIVIDUAL: name,
        CorrectedField.THEME: theme,
        CorrectedField.SPECIES: species,
        CorrectedField.NOT_BIRD: "" if not_bird else None,
    }
    given = [(key, value) for key, value in values.items() if value is not None]
    if len(given) != 1:
        raise InputError("a correction sets one thing; give one of a name, a theme, a species and not-bird")
    return given[0]


def correct_songs(
    dataset: EventDataset, identifiers: Sequence[str], corrected_field: CorrectedField, value: str = ""
) -> CorrectionResult:
    """Set a field of the songs, birds and themes that `identifiers` name. The census is not run again."""
    season = _load_writable_season(dataset)
    if not season.assignment.summary:  # the first census defines the birds, and saves the song table
        season = dataset.update_census(saves_file=True)
    with _prefix_errors(dataset):
        correction = create_correction(season, identifiers, corrected_field, value)
    return _log_correction(dataset, season, correction)


def assign_site(
    dataset: EventDataset,
    identifiers: Sequence[str],
    site: str,
    start: datetime | None = None,
    end: datetime | None = None,
) -> CorrectionResult:
    """Move the songs and runs of sites, deployments or stations to `site`, from `start` until `end`."""
    season = _load_writable_season(dataset)
    with _prefix_errors(dataset):
        correction = create_site_correction(season, identifiers, site, start, end)
    return _log_correction(dataset, season, correction)


def undo_correction(dataset: EventDataset, number: int | None = None) -> CorrectionResult:
    """Withdraw a correction; by default, the latest that is in force."""
    before = _load_writable_season(dataset)
    candidates = [entry for entry in before.log if entry.number == number] if number else before.corrections
    if not candidates:
        missing = f"correction {number}" if number else "correction to undo"
        raise InputError(f"{dataset.path}: has no {missing}; see station corrections list")
    correction = candidates[-1]
    if correction.undone:
        return CorrectionResult(number=None, changes=[], season=before)
    time = datetime.now(UTC)
    log = [replace(entry, undone=time) if entry is correction else entry for entry in before.log]
    after = replace(before, log=log)
    dataset.results.mark_undone(correction, time, after.list_current_names())
    return CorrectionResult(number=correction.number, changes=list_changes(before, after), season=after)


def _load_writable_season(dataset: EventDataset) -> SeasonResults:
    if not is_writable(dataset.results.path):
        raise InputError(f"{dataset.path}: is read-only; correct a writable copy")
    return dataset.load_season()


@contextmanager
def _prefix_errors(dataset: EventDataset) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{dataset.path}: {error}") from None


def _log_correction(dataset: EventDataset, before: SeasonResults, correction: Correction) -> CorrectionResult:
    log = [*before.log, correction]
    after = replace(before, log=log)
    changes = list_changes(before, after)
    is_site = correction.field is CorrectedField.SITE  # which may concern only runs
    if not changes and not (is_site and dataset.read_runs(before) != dataset.read_runs(after)):
        return CorrectionResult(number=None, changes=[], season=before)
    song_count = len({song_id for change in changes for song_id in change.songs})
    log[-1] = dataset.results.add_correction(
        replace(correction, song_count=song_count), after.list_current_names()
    )
    return CorrectionResult(number=log[-1].number, changes=changes, season=after)
