"""What a dataset knows about each of its sites: the array, the deployments and the listening effort."""

from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cached_property

from station.config.schema import ArrayConfig, Config
from station.core.timestamps import parse_time_zone
from station.pipeline.sites import read_array, resolve_site
from station.results.categorical import pair_columns
from station.results.dataset import EventDataset
from station.results.effort import HOUR_S
from station.results.filters import select_site_rows
from station.results.labels import Site
from station.results.season import SeasonResults
from station.storage.records import Run

DEGREES_PER_HOUR = 15  # of longitude


@dataclass(frozen=True, kw_only=True)
class SiteSummary:
    """One site."""

    site: Site
    deployments: list[str]  # the oldest first
    array: ArrayConfig  # without microphones if it is not known
    runs: list[Run]  # in order of time
    time_zone: tzinfo  # in which its days begin

    @cached_property
    def listened_h(self) -> float | None:
        """The hours listened, or None if they are not known."""
        return sum(run.seconds for run in self.runs) / HOUR_S if self.runs else None


def summarize_sites(
    dataset: EventDataset, season: SeasonResults, time_zone: tzinfo | None = None
) -> list[SiteSummary]:
    """Return the sites of the dataset's `only` that have songs or runs, by station and name.

    Args:
        time_zone: By default `audio.time_zone`, or else the zone of the site's longitude, or else UTC.
    """
    deployments: dict[Site, set[str]] = {}
    runs: dict[Site, list[Run]] = {}
    pairs = pair_columns(season.labels.site, season.songs.site)[select_site_rows(season, dataset.only)]
    for site, stored in pairs.count_values():
        assert site and stored
        deployments.setdefault(site, set()).add(stored.deployment)
    for site, run in dataset.read_runs(season):
        deployments.setdefault(site, set()).add(run.deployment)
        runs.setdefault(site, []).append(run)
    ages = {deployment_id: index for index, deployment_id in enumerate(season.snapshots)}
    configured_zone = dataset.config.audio.time_zone
    time_zone = time_zone or (parse_time_zone(configured_zone) if configured_zone else None)
    summaries = []
    for site in sorted(deployments, key=lambda site: (site.station, site.name or "")):
        deployment_ids = sorted(filter(None, deployments[site]), key=lambda name: (ages.get(name, -1), name))
        arrays = [read_array(season.snapshots[name]) for name in deployment_ids if name in season.snapshots]
        array = _select_array(arrays, site, dataset.config, is_only_site=len(deployments) == 1)
        summary = SiteSummary(
            site=site,
            deployments=deployment_ids,
            array=array,
            runs=runs.get(site, []),
            time_zone=time_zone or _get_nautical_zone(array),
        )
        summaries.append(summary)
    return summaries


def _select_array(
    arrays: list[ArrayConfig], site: Site, config: Config, *, is_only_site: bool
) -> ArrayConfig:
    """Prefer the latest array with an origin. A file of events has none, so the config's may describe it."""
    if arrays:
        return next((array for array in reversed(arrays) if array.origin), arrays[-1])
    is_configured = site == (config.station.id, resolve_site(config, {}).station.site)
    return config.array if is_configured or (is_only_site and not config.station.site) else ArrayConfig()


def _get_nautical_zone(array: ArrayConfig) -> tzinfo:
    """A day of UTC would end in the dawn chorus of Asia."""
    return (
        timezone(timedelta(hours=round(array.origin.longitude / DEGREES_PER_HOUR))) if array.origin else UTC
    )
