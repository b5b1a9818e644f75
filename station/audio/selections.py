"""Read the selections that were marked in a recording: CSV, Raven, Audacity, BirdNET or Kaleidoscope."""

import filecmp
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from station.audio.files import SUFFIXES
from station.audio.recording import Recording
from station.core.errors import InputError
from station.core.tables import Row, parse_table, read_lines

MAX_SELECTION_S = 120.0
FILE_OFFSET_TOLERANCE_S = 0.1
PLAUSIBLE_FREQUENCY_HZ = (25, 24_999)  # 2,000 Hz is not 2 Hz, and 500.000 Hz is not 500 kHz
SELECTION_COLUMNS = {
    "start_s": ("starts", "begintimes", "starttimes", "starttime", "begintime", "startsec", "start", "begin"),
    "end_s": ("ends", "endtimes", "endtime", "endsec", "stops", "end", "stop"),
    "duration_s": ("durations", "deltatimes", "duration"),
    "offset_s": ("fileoffsets", "offset"),
    "low_hz": ("lowhz", "lowfreqhz"),
    "high_hz": ("highhz", "highfreqhz"),
    "selection": ("selection",),
    "view": ("view",),
    "directory": ("folder",),
    "file": (
        "beginpath",
        "beginfile",
        "file",
        "filepath",
        "filename",
        "input",
        "infile",
        "recording",
        "path",
    ),
}
LABEL_COLUMN = {"label": ("annotation", "theme", "label", "manualid", "name", "species", "commonname")}
REQUIRED_COLUMNS = (("start_s", "end_s"), ("start_s", "duration_s"), ("offset_s", "duration_s"))
# Raven and BirdNET name a table after its audio file.
TABLE_NAME = re.compile(
    r"(.+)\.(?:table\.\d+\.selections|birdnet\.(?:results|selection\.table))", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A time range in a recording, with an optional frequency band."""

    start_s: float
    end_s: float
    band_hz: tuple[float, float] | None = None
    label: str = ""


def read_selections(path: Path, recording: Recording, *, with_labels: bool = False) -> list[Selection]:
    """Return the table's selections in `recording`, in order, without the rows of other audio files."""
    lines = read_lines(path)
    columns = SELECTION_COLUMNS | (LABEL_COLUMN if with_labels else {})
    table = parse_table(path, lines, columns, *REQUIRED_COLUMNS)
    rows = table.rows if table else list(_parse_audacity_labels(path, lines))
    offsets_s = _match_audio_files(path, rows, recording)
    selections: dict[object, Selection] = {}
    for row in rows:
        file_name = _get_file_name(row)
        if file_name not in offsets_s:
            continue
        selection = parse_selection(row, recording.duration_s, offsets_s[file_name])
        if with_labels:
            selection = replace(selection, label=row.get_text("label"))
        # Raven lists a selection once per view and channel. Only a spectrogram view has its band.
        key = row.get_text("selection") or row.location, selection.start_s, selection.end_s
        if key not in selections or not selections[key].band_hz:
            selections[key] = selection
    return list(selections.values())


def parse_selection(row: Row, duration_s: float, file_offset_s: float = 0) -> Selection:
    """Return a row's selection. `file_offset_s` is where the row's file starts within the recording."""
    start_s = _parse_seconds(row, "start_s" if "start_s" in row.cells else "offset_s", duration_s)
    if "end_s" in row.cells or "duration_s" not in row.cells:
        end_s = _parse_seconds(row, "end_s", duration_s)
    else:
        end_s = start_s + _parse_seconds(row, "duration_s", MAX_SELECTION_S)
    if row.get_text("offset_s"):  # Raven's times run on through a sequence of files
        file_offset_s += _parse_seconds(row, "offset_s", duration_s) - start_s
    start_s = round(start_s + file_offset_s, 9)
    end_s = round(end_s + file_offset_s, 9)
    if not 0 <= start_s <= end_s:
        raise InputError(f"{row.location}: runs from {start_s:g} to {end_s:g} s; put the start first, from 0")
    if start_s >= duration_s:
        raise InputError(
            f"{row.location}: starts after the recording ends at {duration_s:.1f} s; is this its table?"
        )
    if min(end_s, duration_s) - start_s > MAX_SELECTION_S:
        raise InputError(f"{row.location}: over {MAX_SELECTION_S:g} s long; mark one song in each row")
    if not (row.get_text("low_hz") and row.get_text("high_hz")) or "waveform" in row.get_text("view").lower():
        return Selection(start_s=start_s, end_s=end_s)
    low_hz = max(0, row.parse_number("low_hz", PLAUSIBLE_FREQUENCY_HZ))
    high_hz = row.parse_number("high_hz", PLAUSIBLE_FREQUENCY_HZ)
    if 0 < high_hz < PLAUSIBLE_FREQUENCY_HZ[0]:
        raise InputError(f"{row.location}: high_hz is {high_hz:g}; write frequencies in Hz, like 8000")
    return Selection(start_s=start_s, end_s=end_s, band_hz=(low_hz, high_hz) if high_hz > low_hz else None)


def _parse_audacity_labels(path: Path, lines: Sequence[str]) -> Iterator[Row]:
    """Labels have no header, and a line that starts with a backslash gives the previous label's band."""
    records = [
        (number, line.rstrip("\n").split("\t")) for number, line in enumerate(lines, 1) if line.strip()
    ]
    if records and (len(records[0][1]) < 2 or not re.fullmatch(r"[\d.,]+", records[0][1][0].strip())):
        raise InputError(
            f"{path}: no start_s and end_s columns; "
            "give a CSV, Raven, Audacity, BirdNET or Kaleidoscope table"
        )
    for (number, fields), (_, next_fields) in zip(records, [*records[1:], (0, [""])], strict=False):
        if fields[0] != "\\":
            band = next_fields[1:] if next_fields[0] == "\\" else []
            cells = dict(
                zip(("start_s", "end_s", "low_hz", "high_hz"), [*fields, ""][:2] + band, strict=False)
            )
            cells["label"] = "".join(fields[2:3])
            yield Row(
                location=f"{path}, line {number}", cells=cells, decimal_marks="," if "," in fields[0] else "."
            )


def _parse_seconds(row: Row, column: str, max_plausible_s: float) -> float:
    clock_time = re.fullmatch(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)", row.get_text(column))
    if clock_time:
        hours, minutes, seconds = clock_time.groups()
        return 3600 * int(hours or 0) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return row.parse_number(column, (0, max_plausible_s))


def _get_file_name(row: Row) -> str:
    """Return the row's path as written. Its directories may be in any encoding."""
    directory = row.cells.get("directory", "").strip()
    name = row.cells.get("file", "").strip().removeprefix("'")
    return f"{directory}/{name}" if directory and name else name


def _match_audio_files(path: Path, rows: Sequence[Row], recording: Recording) -> dict[str, float]:
    """Return, for each file name in the table that belongs to `recording`, that file's offset in seconds."""
    first_rows = {_get_file_name(row): row for row in reversed(rows)}
    names = sorted(first_rows.keys() - {""})
    if not names:
        return {"": _match_unnamed_rows(path, rows, recording)}
    offsets_s = _match_names(path, names, recording)
    if not offsets_s:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        raise InputError(
            f"{path}: its rows are of {names[0]}{others}, not of {recording.path}; "
            "name that recording, or remove the table's file column"
        )
    if "" in first_rows:
        if len(offsets_s) < len(names) or any(offsets_s.values()):
            raise InputError(f"{first_rows[''].location}: names no audio file, but other rows do; fill it in")
        offsets_s[""] = 0
    return offsets_s


def _match_unnamed_rows(path: Path, rows: Sequence[Row], recording: Recording) -> float:
    file_starts_s = [
        _parse_seconds(row, "start_s", recording.duration_s)
        - _parse_seconds(row, "offset_s", recording.duration_s)
        for row in rows
        if row.get_text("offset_s") and row.get_text("start_s")
    ]
    if file_starts_s and max(file_starts_s) - min(file_starts_s) > FILE_OFFSET_TOLERANCE_S:
        raise InputError(
            f"{path}: its file offsets are of several audio files; add Raven's Begin File column"
        )
    table_name = TABLE_NAME.fullmatch(path.stem)
    if not table_name:
        return 0
    offsets_s = _match_names(path, [table_name[1]], recording)
    if not offsets_s:
        raise InputError(
            f"{path}: is named after {table_name[1]}, not {recording.path}; "
            "name that recording, or rename the table"
        )
    return offsets_s[table_name[1]]


def _match_names(path: Path, names: Sequence[str], recording: Recording) -> dict[str, float]:
    """Match by the longest common path suffix, since tables are moved between computers."""
    offsets_s: dict[str, float] = {}
    for audio_path, offset_s in _list_file_offsets(recording):
        components = _split_path(str(audio_path.absolute()))
        scores = {name: len(os.path.commonprefix([_split_path(name), components])) for name in names}  # noqa: RUF071
        candidates = [name for name in names if scores[name] and not _is_other_file(name, audio_path)]
        best_score = max((scores[name] for name in candidates), default=0)
        matches = [name for name in candidates if scores[name] == best_score]
        if len({_split_path(name) for name in matches}) > 1:
            raise InputError(
                f"{path}: both {matches[0]} and {matches[1]} may be {audio_path}; keep the rows of one"
            )
        offsets_s |= dict.fromkeys(matches, offset_s)
    return offsets_s


def _list_file_offsets(recording: Recording) -> Iterator[tuple[Path, float]]:
    yield recording.path, 0
    yield from ((path, 0) for path in recording.ignored_paths if not re.search(r"-\d{4}$", path.stem))
    for track in recording.tracks:
        frame_offset = 0
        for file in track.files:
            yield file.path, frame_offset / file.sample_rate_hz
            frame_offset += file.frame_count


def _split_path(text: str) -> tuple[str, ...]:
    """Return a path's case-folded components from last to first, without an audio suffix."""
    path = PureWindowsPath(unicodedata.normalize("NFC", text).casefold())  # splits at either slash
    return (path.stem if path.suffix in SUFFIXES else path.name, *reversed(path.parent.parts))


def _is_other_file(name: str, audio_path: Path) -> bool:
    """Return whether `name` has a directory, and exists here in the same format with other content."""
    other = Path(name)
    if not other.parent.parts or other.suffix.lower() != audio_path.suffix.lower():
        return False
    with suppress(OSError):  # the table came from another computer
        if audio_path.is_dir():
            comparison = filecmp.dircmp(other, audio_path)
            return bool(comparison.diff_files) or not comparison.same_files
        return not filecmp.cmp(other, audio_path)
    return False
