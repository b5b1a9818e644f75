"""Run the census on every site of a table of songs."""

from collections.abc import Collection, Mapping

import numpy as np

from station.census.bird_names import find_highest_number
from station.census.site_songs import SiteSongs
from station.core.arrays import IntArray
from station.results.assignment import (
    Assignment,
    CensusSummary,
    PopulationSummary,
    identify_clusters,
)
from station.results.categorical import MISSING, Categorical, find_majorities
from station.results.labels import Site, SongLabels
from station.results.song_table import UTC_TIMELINE, SongTable


def run_census(
    songs: SongTable,
    labels: SongLabels,
    previous: Assignment,
    *,
    theme_aliases: Mapping[str, str],
    reserved_names: Collection[str],
    input_digest: str,
) -> Assignment:
    """Assign the songs to birds, which keep the identifiers that they have in `previous`.

    Args:
        theme_aliases: Maps near-duplicate themes to a common name.
        reserved_names: See `identify_clusters`.
    """
    from station.census.estimate import SiteCensus, estimate_site_census  # a correction does not need it

    themes = Categorical(codes=np.arange(len(labels.theme.values)), values=labels.theme.values)
    first_codes: dict[str | None, int] = {}
    aliases = themes.map_values(lambda theme: theme_aliases.get(theme, theme)).to_list()
    theme_groups = np.array([first_codes.setdefault(alias, code) for code, alias in enumerate(aliases)], int)

    cluster_codes = np.full(len(songs), MISSING, np.int32)
    probability = np.full(len(songs), np.nan, np.float32)
    site_results: list[tuple[Site, SiteCensus, int]] = []  # with the code of its first cluster
    cluster_count = 0
    for site, site_rows in labels.site.group_rows().items():
        rows = site_rows[labels.is_bird[site_rows]]
        if not songs.is_located[rows].any():
            continue
        census = estimate_site_census(_select_site_songs(songs, labels, rows), theme_groups)
        is_assigned = census.individual != MISSING
        cluster_codes[rows[is_assigned]] = cluster_count + census.individual[is_assigned]
        probability[rows[is_assigned]] = census.probability[is_assigned]
        site_results.append((site, census, cluster_count))
        cluster_count += int(census.individual.max()) + 1

    clusters = Categorical(codes=cluster_codes, values=list(range(cluster_count)))
    birds = identify_clusters(songs, clusters, previous, reserved_names)
    counted = set(birds)
    individual = Categorical(codes=cluster_codes, values=birds)
    summary = CensusSummary(
        input_digest=input_digest,
        populations=[
            PopulationSummary(
                site=site,
                species=labels.species.decode_value(population.species),
                birds=[birds[offset + index] for index in population.individuals],
                least=int(population.least),
                most=int(population.most),
            )
            for site, census, offset in site_results
            for population in census.populations
        ],
        separated_pairs=[
            (birds[offset + first], birds[offset + second])
            for _, census, offset in site_results
            for first, second in sorted(census.separated_pairs)
        ],
        aliases=[
            (label, bird)
            for label, bird in find_majorities(songs.individual, individual).items()
            if label not in counted and label.label not in reserved_names
        ],
        last_number=max(
            find_highest_number(bird.label for bird in birds) or 0,
            previous.summary.last_number if previous.summary else 0,
        ),
    )
    return Assignment(individual=individual, probability=probability, summary=summary)


def _select_site_songs(songs: SongTable, labels: SongLabels, rows: IntArray) -> SiteSongs:
    """Return the census's input. The species of a single corrected song must not decide that of its bird."""
    timelines = songs.timeline[rows]
    is_single_species = labels.is_species_corrected[rows] & ~labels.is_species_of_bird[rows]
    return SiteSongs(
        timeline=np.where(timelines.match_values({UTC_TIMELINE}), 0, timelines.codes + 1),
        start_s=songs.time_s[rows],
        end_s=songs.time_s[rows] + songs.duration_s[rows],
        x_m=songs.x_m[rows],
        y_m=songs.y_m[rows],
        error_m=songs.error_m[rows],
        major_m=songs.major_m[rows],
        minor_m=songs.minor_m[rows],
        azimuth_deg=songs.azimuth_deg[rows],
        theme=labels.theme.codes[rows],
        species=np.where(is_single_species, MISSING, labels.species.codes[rows]),
    )
