"""Decide which recordings a store needs, so that no audio is counted twice."""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from station.audio.recording import Recording
from station.core.errors import InputError
from station.ingestion.staging import RecordingTask
from station.pipeline.batch import Batch
from station.storage.audio_sampler import compute_sampled_fraction
from station.storage.event_store import EventStore
from station.storage.recording_index import RecordingIndex
from station.storage.records import Run


@dataclass(frozen=True, kw_only=True)
class AnalysisSettings:
    """What the records of every recording depend on."""

    deployment_id: str
    library_digest: str | None
    is_learning: bool
    has_clips: bool
    minutes_per_day: float


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    recording: Recording
    source: str
    parts: tuple[str, ...]
    start: datetime | None


def plan_tasks(
    batch: Batch, store: EventStore, settings: AnalysisSettings, staging_directory: Path
) -> list[RecordingTask]:
    """Return a task per distinct recording, in order. The errors of the rest are added to `batch.errors`."""
    index = RecordingIndex(store)
    runs = {run.id: run for run in store.list_values(Run) if run.recording}
    candidates = _select_candidates(batch, index, runs)
    durations_s = {source: run.seconds for source, run in runs.items()}
    durations_s |= {candidate.source: candidate.recording.duration_s for candidate in candidates}
    sampled_fraction = compute_sampled_fraction(settings.minutes_per_day, sum(durations_s.values()))
    tasks = []
    for candidate in candidates:
        inputs = settings, candidate.start and candidate.start.astimezone(UTC), batch.selections
        digest = hashlib.sha256(msgspec.json.encode(inputs)).hexdigest()[:16]
        entry = index.find_entry(candidate.source)
        is_stored = (
            entry is not None
            and entry.settings_digest == digest
            and entry.source in runs
            and len(index.list_songs(entry)) == len(entry.song_ids)  # none was quarantined
        )
        task = RecordingTask(
            recording=candidate.recording,
            source=candidate.source,
            parts=candidate.parts,
            start=candidate.start,
            selections=batch.selections,
            settings_digest=digest,
            sampled_fraction=sampled_fraction,
            is_learning=settings.is_learning,
            staging_path=staging_directory / f"{candidate.source}-{digest}-{sampled_fraction:.6g}.sqlite",
            is_stored=is_stored,
        )
        tasks.append(task)
    return tasks


def _select_candidates(batch: Batch, index: RecordingIndex, runs: dict[str, Run]) -> list[_Candidate]:
    """Of several copies, keep the longest, then one with a start time, then the first."""
    candidates = []
    for recording in batch.recordings:
        assert isinstance(recording, Recording)
        try:
            candidates.append(_create_candidate(recording, batch.get_start(recording), runs))
        except InputError as error:
            batch.errors.append(error)
    owners: dict[str, _Candidate] = {}  # by part
    for candidate in sorted(candidates, key=lambda candidate: (-len(candidate.parts), not candidate.start)):
        parts = set(candidate.parts)
        if parts <= owners.keys():
            continue
        conflicts = [str(owners[part].recording.path) for part in candidate.parts if part in owners]
        conflicts += [
            str(runs[entry.source].recording) if entry.source in runs else entry.source
            for entry in index.list_overlapping_entries(candidate.source, candidate.parts)
            if not parts.issuperset(entry.parts)
        ]
        if conflicts:
            batch.errors.append(
                InputError(
                    f"{candidate.recording.path}: shares takes with the recording {conflicts[0]}; "
                    "analyse a directory that holds all of their consecutive takes"
                )
            )
        else:
            owners |= dict.fromkeys(parts, candidate)
    return [candidate for candidate in candidates if owners.get(candidate.parts[0]) is candidate]


def _create_candidate(recording: Recording, start: datetime | None, runs: dict[str, Run]) -> _Candidate:
    """A copy whose name has lost the start time keeps the stored one."""
    source = recording.compute_fingerprint()
    if not (start or recording.local_start) and source in runs and runs[source].clock.trusted:
        start = runs[source].time
    parts = _compute_part_fingerprints(recording) if len(recording.tracks[0].files) > 1 else (source,)
    return _Candidate(recording=recording, source=source, parts=parts, start=start)


def _compute_part_fingerprints(recording: Recording) -> tuple[str, ...]:
    """Return the fingerprint that each take of a joined recording would have on its own."""
    takes = (
        tuple(replace(track, files=track.files[index : index + 1]) for track in recording.tracks)
        for index in range(len(recording.tracks[0].files))
    )
    return tuple(replace(recording, tracks=tracks).compute_fingerprint() for tracks in takes)
