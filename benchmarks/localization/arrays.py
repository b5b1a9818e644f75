"""Localization of wild Ovenbirds on real arrays, beside other localizers.

Other birds sing in these recordings, so further events count only in these figures:

  overlong   the fraction of the matched events that last over 1 s longer than their song
  fragments  per song, the further located events within it and its reverberation
  alarms     the recordings in which the array check raises an alarm
"""

from pathlib import Path

import station
from benchmarks.common.options import Options
from benchmarks.common.scoring import (
    Outcome,
    compute_mean,
    match_songs,
    read_truth,
    score_positions,
)
from benchmarks.localization.configs import replay_array_check
from benchmarks.localization.peer_runs import PeerRuns
from benchmarks.measure import print_result

SINGLE_BIRDS_PART = "arrays/ovenbird"
PARTS = {"alone": SINGLE_BIRDS_PART, "two recordings summed": "arrays/ovenbird-pairs"}
TOLERANCE_M = 5
MAX_EXCESS_DURATION_S = 1
REVERBERATION_S = 0.5


def list_cases(options: Options, part: str) -> list[Path]:
    """Return the directory of each recording."""
    return [path.parent for path in options.list_data(part, "*/truth.csv")][: options.select_size(None, 2)]


def count_fragments(outcomes: list[Outcome], events: list[station.SongEvent]) -> int:
    """Return the number of located events that match no song, but lie within one."""
    matched_ids = {outcome.event.id for outcome in outcomes if outcome.event}
    songs = [outcome.song for outcome in outcomes]
    return sum(
        any(song.start_s <= event.start_s and event.end_s <= song.end_s + REVERBERATION_S for song in songs)
        for event in events
        if event.position and event.id not in matched_ids
    )


def evaluate_cases(name: str, directories: list[Path], options: Options) -> None:
    """Print the scores with the songs detected, with their intervals given, and of the peers."""
    outcomes = []
    selected_outcomes = []
    fragment_count = 0
    alarm_count = 0
    peers = PeerRuns(options)
    for directory in directories:
        config = station.load_config(directory / "config.yaml")
        songs = read_truth(directory)
        events = list(station.analyze_recording(directory / "audio", config))
        case_outcomes = match_songs(songs, events)
        outcomes += case_outcomes
        fragment_count += count_fragments(case_outcomes, events)
        alarm_count += any(replay_array_check(events, config))
        selected = station.analyze_recording(
            directory / "audio", config, selections=directory / "selections.csv"
        )
        selected_outcomes += match_songs(songs, list(selected))
        peers.localize_songs(sorted((directory / "audio").iterdir()), config, songs)
    overlong = compute_mean(
        outcome.event.end_s - outcome.event.start_s
        > outcome.song.end_s - outcome.song.start_s + MAX_EXCESS_DURATION_S
        for outcome in outcomes
        if outcome.event
    )
    print_result(
        "Chingolo",
        birds=name,
        **score_positions(outcomes, TOLERANCE_M),
        overlong=overlong,
        fragments=fragment_count / len(outcomes),
        alarms=alarm_count,
    )
    print_result("Chingolo, with selections", birds=name, **score_positions(selected_outcomes, TOLERANCE_M))
    peers.print_scores(TOLERANCE_M, birds=name)


def run_benchmark(options: Options) -> None:
    """Evaluate single birds, and then pairs."""
    cases = {name: list_cases(options, part) for name, part in PARTS.items()}
    for name, directories in cases.items():
        evaluate_cases(name, directories, options)
