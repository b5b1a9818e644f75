"""Between a dataset and the lists of events that Python programs hold."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from station.config.schema import Config
from station.core.events import DatasetReference
from station.core.partial_events import AnySongEvent
from station.identification.library import Library
from station.results.assignment import extend_assignment
from station.results.corrections import CorrectedField
from station.results.dataset import EventDataset
from station.results.individuals import Individual, describe_individuals
from station.results.season import SeasonResults
from station.results.song_table import SongTable
from station.results.theme_aliases import find_theme_aliases


def read_corrected_events(dataset: EventDataset) -> Iterator[AnySongEvent]:
    """Yield the birds' songs with their corrections, each with a link to `dataset`."""
    season = dataset.load_season()
    directory = dataset.library_directory
    reference = DatasetReference(
        path=dataset.path.absolute(), library_directory=directory and directory.absolute()
    )
    for row, event in dataset.read_events(season, dataset.select_songs(season)):
        season.correct_event_in_place(event, row)
        object.__setattr__(event, "dataset", reference)
        yield event


def count_event_individuals(
    events: Iterable[AnySongEvent], library: Library | None, config: Config
) -> list[Individual]:
    """Return the census of exactly these events. Nothing is saved."""
    references: dict[DatasetReference | None, None] = {}  # an ordered set

    def record_reference(event: AnySongEvent) -> AnySongEvent:
        references[event.dataset] = None
        return event

    songs = SongTable.from_events(enumerate(map(record_reference, events)))
    datasets = [
        EventDataset(reference.path, config, library.directory if library else reference.library_directory)
        for reference in filter(None, references)
    ]
    if len(datasets) == len(references) == 1:
        season = datasets[0].load_season()
        rows = season.songs.find_rows(songs.key)
        return describe_individuals(datasets[0].ensure_census(season.select_rows(np.unique(rows[rows >= 0]))))

    # The events have their corrected themes and species, but the census would replace their birds.
    seasons = [dataset.load_season() for dataset in datasets]
    season = SeasonResults(
        songs=songs,
        assignment=extend_assignment(songs, songs.key[:0], None),
        snapshots={},
        theme_names=library.read_theme_names() if library else None,
        listed_names={song_id: name for season in seasons for song_id, name in season.listed_names.items()},
        log=[
            replace(correction, last_song_number=len(songs))
            for season in seasons
            for correction in season.corrections
            if correction.field is CorrectedField.INDIVIDUAL
        ],
    )
    return describe_individuals(season.run_census(find_theme_aliases(library, config)))
