"""Render HTML templates, and encode images and audio as data URLs so that a page is self-contained."""

import base64
import io
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile
from PIL import Image

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

PACKAGE_DIRECTORY = Path(__file__).parent
STATIC_DIRECTORY = PACKAGE_DIRECTORY / "static"
JPEG_QUALITY = 80
PEAK_AMPLITUDE = 0.7  # of full scale
AMPLITUDE_EPSILON = 1e-12


def configure_environment(environment: jinja2.Environment) -> None:
    """Set the options and the filters that this package's templates need."""
    environment.autoescape = True
    environment.undefined = jinja2.StrictUndefined
    environment.trim_blocks = True
    environment.filters |= {"count": format_count, "day": format_day, "hours": format_hours}


def render_template(filename: str, **variables: Any) -> str:
    """Render a template of this package, with HTML escaping."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(PACKAGE_DIRECTORY))
    configure_environment(environment)
    return environment.get_template(filename).render(variables)


def format_count(count: int, noun: str = "") -> str:
    """Return a count with thousands separators, and `noun` in the singular or the plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if noun else f"{count:,}"


def format_day(day: date) -> str:
    """Return a date like 4 Jan 2027."""
    return f"{day.day} {day:%b %Y}"


def format_hours(duration_h: float) -> str:
    """Return hours with two decimals, or with none from 100."""
    return f"{duration_h:,.{2 if duration_h < 100 else 0}f}"


def create_import_map() -> dict[str, dict[str, str]]:
    """Return the figures' modules as data URLs. Those cannot import by a relative path, only by a name."""
    sources = {path.name: path.read_bytes() for path in sorted(STATIC_DIRECTORY.glob("*.js"))}
    urls = {
        name: encode_data_url("text/javascript", source.replace(b' "./', b' "'))
        for name, source in sources.items()
    }
    return {"imports": urls}


def encode_data_url(media_type: str, content: bytes) -> str:
    """Return `content` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_image_url(image: Image.Image) -> str:
    """Return `image` as a JPEG data URL."""
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return encode_data_url("image/jpeg", jpeg.getvalue())


def encode_audio_url(waveform: FloatArray) -> str:
    """Return a peak-normalized copy of `waveform`, given at SAMPLE_RATE_HZ, as an MP3 data URL."""
    mp3 = io.BytesIO()
    soundfile.write(mp3, normalize_peak(waveform), SAMPLE_RATE_HZ, format="MP3")
    return encode_data_url("audio/mpeg", mp3.getvalue())


def normalize_peak(waveform: FloatArray) -> FloatArray:
    """Return `waveform` scaled to a peak of PEAK_AMPLITUDE."""
    gain = PEAK_AMPLITUDE / (np.abs(waveform).max() + AMPLITUDE_EPSILON)
    return np.asarray(waveform * gain)
