"""A song event as a flat row, and as a row of a Raven selection table."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import IO, Any

from station.core.constants import SAMPLE_RATE_HZ
from station.core.events import Ellipse
from station.core.partial_events import AnySongEvent, PartialSongEvent
from station.core.tables import escape_formula
from station.core.text import make_printable
from station.core.timestamps import format_utc_timestamp

Row = dict[str, Any]
UTC_OFFSET = timedelta(0)
RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
)
RAVEN_EXTRA_COLUMNS = ("species", "individual", "x", "y", "z", "error_m", "time", "recording", "source", "id")
RAVEN_QUALITY_COLUMNS = ("confidence", "correlation", "doubt", "residual_m", "individual_probability")
UNNAMED_ANNOTATION = "unnamed"  # crowsetta rejects an empty annotation
MISSING_VALUE_WORDS = {"na", "n/a", "#na", "#n/a", "<na>", "nan", "none", "null"}  # and these, through pandas


def flatten_event(event: AnySongEvent, individual: str | None, probability: float | None = None) -> Row:
    """Return the columns of the CSV export."""
    position = event.position
    ellipse = position.ellipse if position else None
    azimuth_deg = ellipse.azimuth_deg if ellipse else None
    if isinstance(ellipse, Ellipse):
        azimuth_deg = round(ellipse.azimuth_deg)  # published as an integer, but decoded as a float
    low_hz, high_hz = event.band_hz or (None, None)
    return {
        "id": event.id,
        "station": event.station or None,
        "site": event.site,
        "deployment": event.deployment or None,
        "source": event.source or None,
        "recording": event.recording,
        "time": event.time and _format_time(event.time),
        "start_s": event.start_s,
        "end_s": event.end_s,
        "snr_db": event.snr_db,
        "low_hz": low_hz,
        "high_hz": high_hz,
        "time_trusted": event.clock and event.clock.trusted,
        "x": position and position.x,
        "y": position and position.y,
        "z": position and position.z,
        "error_m": position and position.error_m,
        "height_error_m": position and position.height_error_m,
        "height_assumed": position and position.height_assumed,
        "latitude": position and position.latitude,
        "longitude": position and position.longitude,
        "major_m": ellipse and ellipse.major_m,
        "minor_m": ellipse and ellipse.minor_m,
        "azimuth_deg": azimuth_deg,
        "bearing_deg": event.bearing and event.bearing.degrees,
        "unlocated": event.unlocated,
        "theme": event.theme and event.theme.name,
        "theme_score": event.theme and event.theme.score,
        "species": event.species and event.species.name,
        "species_score": event.species and event.species.score,
        "individual": individual,
        "confidence": event.confidence,
        "correlation": event.evidence and event.evidence.correlation,
        "doubt": event.evidence and event.evidence.doubt,
        "residual_m": event.evidence and event.evidence.residual_m,
        "individual_probability": probability,
        "theme_id": event.theme and event.theme.id,
        "corrected": event.is_corrected,
        "common_name": event.species and event.species.common_name,
    }


def list_event_columns() -> list[str]:
    """Return the keys of `flatten_event`, in order."""
    return list(flatten_event(PartialSongEvent(id="", start_s=0, end_s=0), None))


def write_raven(rows: Iterable[Row], file: IO[str]) -> None:
    """Write a Raven selection table. Times count from the start of the recording in `Begin Path`."""
    header = [*RAVEN_COLUMNS, *RAVEN_EXTRA_COLUMNS, "Begin Path", "File Offset (s)", *RAVEN_QUALITY_COLUMNS]
    file.write("\t".join(header) + "\n")
    for number, row in enumerate(rows, 1):
        box = (row["start_s"], row["end_s"], row["low_hz"] or 0, row["high_hz"] or SAMPLE_RATE_HZ / 2)
        theme = row["theme"] or UNNAMED_ANNOTATION
        annotation = f"'{theme}" if theme.lower() in MISSING_VALUE_WORDS else _escape_raven_cell(theme)
        cells = [number, "Spectrogram 1", 1, *map(float, box), annotation]
        cells += [_escape_raven_cell(row[column]) for column in RAVEN_EXTRA_COLUMNS]
        cells += [_escape_raven_cell(row["recording"] or row["source"]), float(row["start_s"])]
        cells += [_escape_raven_cell(row[column]) for column in RAVEN_QUALITY_COLUMNS]
        file.write("\t".join(map(make_printable, cells)) + "\n")


def _format_time(time: datetime) -> str:
    """Another program's time keeps its UTC offset, and is not given one that it does not state."""
    return format_utc_timestamp(time) if time.utcoffset() == UTC_OFFSET else time.isoformat()


def _escape_raven_cell(cell: object) -> object:
    """Raven has no quoting, but pandas reads a leading double quote as the start of a quoted field."""
    if isinstance(cell, str) and cell.startswith('"'):
        return f"'{cell}"
    return "" if cell is None else escape_formula(cell)
