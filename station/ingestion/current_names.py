"""Make new events use the names that the census and the user's corrections have given."""

from contextlib import suppress
from pathlib import Path

from station.core.database import STORAGE_ERRORS
from station.core.errors import InputError
from station.pipeline.event_builder import EventBuilder
from station.storage.paths import RESULTS_FILENAME


class CurrentNamesLoader:
    """Follows a store's results.sqlite, and never waits for it."""

    def __init__(self, builder: EventBuilder, directory: Path) -> None:
        self._builder = builder
        self._path = directory / RESULTS_FILENAME
        self._loaded_time_ns: int | None = None

    def reload_names(self) -> None:
        """Give the builder the names, if they have changed. After any error, it keeps those that it has."""
        with suppress(*STORAGE_ERRORS, InputError):
            time_ns = self._path.stat().st_mtime_ns
            if time_ns == self._loaded_time_ns:
                return
            from station.results.results_store import ResultsStore  # memory that most stations do not need

            names = ResultsStore(self._path, timeout_s=0).read_current_names()
            station_id = self._builder.config.station.id
            self._builder.individual_names = {
                bird.label: name for bird, name in names.individuals if bird.station == station_id
            }
            self._builder.theme_names = dict(names.themes.items())
            self._loaded_time_ns = time_ns
