"""The results of a dataset, in process."""

import station
from station.results.dataset import EventDataset
from station.results.export import Table, export_table
from station.results.individuals import describe_individuals
from station.results.selection import SongSelection


def open_dataset(path, only=None, config=None):
    """Return the dataset of a store or a file of events."""
    return EventDataset(path, config or station.Config(), only=only)


def run_census(path, only=None):
    """Return the birds that `station census` prints, by identifier."""
    dataset = open_dataset(path, only)
    season = dataset.update_census()
    return {bird.individual: bird for bird in describe_individuals(season, dataset.select_songs(season))}


def count_songs(path, only=None):
    """Return each bird's number of songs."""
    return {name: len(bird.songs) for name, bird in run_census(path, only).items()}


def export_dataset(path, output_path, table="songs", song_filter=None, config=None):
    """Write a table, and return `output_path`."""
    dataset = open_dataset(path, config=config)
    selection = SongSelection.from_dataset(dataset, dataset.update_census(), song_filter)
    export_table(dataset, selection, Table(table), output_path)
    return output_path


def list_ids(events):
    """Return the ids of JSON events."""
    return [event["id"] for event in events]
