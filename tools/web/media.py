"""Spectrograms and audio of songs and of the library's examples."""

import io
from http import HTTPStatus

import numpy as np
import soundfile
from flask import Blueprint, Response, abort, request, send_file
from PIL import Image

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.stft import compute_power, compute_stft
from station.identification.features import select_n_fft
from station.results.spectrograms import POWER_EPSILON, TILE_S, draw_spectrogram
from station_tools.reporting.pages import normalize_peak
from station_tools.web.context import get_workspace

TILE_SIZE_PX = (480, 200)
FULL_SIZE_PX = (1400, 480)
STRIP_TILE_S = 10
STRIP_HEIGHT_PX = 256
STRIP_PX_PER_S = 100
STRIP_RANGE_DB = (2, 36)  # above each frequency's median, from white to black
JPEG_QUALITY = 85
CACHE_LIFETIME_S = 300
SUFFIX = "<any(jpg, wav):suffix>"  # the last part of a media route

blueprint = Blueprint("media", __name__, url_prefix="/media")


@blueprint.get(f"/song.{SUFFIX}")
def send_song(suffix: str) -> Response:
    """Send a song's spectrogram or audio."""
    waveform = get_workspace().audio.read_song(request.args.get("id", ""))
    if waveform is None:
        abort(HTTPStatus.NOT_FOUND, "This song's audio was not kept.")
    return send_clip(waveform, suffix)


@blueprint.get(f"/example.{SUFFIX}")
def send_example(suffix: str) -> Response:
    """Send the spectrogram or audio of one of the library's examples."""
    example_id = request.args.get("id", type=int)
    with get_workspace().dataset.open_library() as library:
        entries = library.list_entries() if library else []
        if not (library and example_id and any(example_id in entry.example_ids for entry in entries)):
            abort(HTTPStatus.NOT_FOUND, "The library has no such example.")
        return send_clip(library.read_example(example_id), suffix)


def send_clip(waveform: FloatArray, suffix: str) -> Response:
    """Send audio, or a spectrogram: all of it with the parameter `full`, or else a tile of TILE_S."""
    if suffix == "wav":
        return send_audio(encode_audio(waveform))
    band_hz = get_workspace().dataset.band_hz
    if "full" in request.args:
        return _send_image(draw_spectrogram(waveform, band_hz, FULL_SIZE_PX))
    return _send_image(draw_spectrogram(_fit_duration(waveform, TILE_S), band_hz, TILE_SIZE_PX))


def send_strip_tile(waveform: FloatArray) -> Response:
    """Send STRIP_TILE_S of audio, on a fixed scale over its noise, so that a faint song stays visible."""
    band_hz = get_workspace().dataset.band_hz
    n_fft = select_n_fft(band_hz)
    hop_length = n_fft // 2
    bins = slice(round(band_hz[1] * n_fft / SAMPLE_RATE_HZ) + 1)
    audio = np.pad(_fit_duration(waveform, STRIP_TILE_S), n_fft // 2, "reflect")
    level_db = 10 * np.log10(compute_power(compute_stft(audio, n_fft, hop_length, bins)) + POWER_EPSILON)
    level_db -= np.median(level_db[: len(waveform) // hop_length + 1], axis=0)
    pixels = np.interp(level_db.T[::-1], STRIP_RANGE_DB, (255, 0)).astype(np.uint8)
    size_px = (STRIP_TILE_S * STRIP_PX_PER_S, STRIP_HEIGHT_PX)
    return _send_image(Image.fromarray(pixels).resize(size_px, Image.Resampling.LANCZOS))


def encode_audio(waveform: FloatArray) -> bytes:
    """Return a peak-normalized WAV file."""
    file = io.BytesIO()
    soundfile.write(file, normalize_peak(waveform), SAMPLE_RATE_HZ, "PCM_16", format="WAV")
    return file.getvalue()


def send_audio(content: bytes) -> Response:
    """Send a WAV file, or the byte range that a player asks for."""
    return _send_content(content, "audio/wav")


def _fit_duration(waveform: FloatArray, duration_s: float) -> FloatArray:
    sample_count = int(duration_s * SAMPLE_RATE_HZ)
    return np.pad(waveform[:sample_count], (0, max(0, sample_count - len(waveform))))


def _send_image(image: Image.Image) -> Response:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY)
    return _send_content(file.getvalue(), "image/jpeg")


def _send_content(content: bytes, media_type: str) -> Response:
    """Only a song's or a recording's URL names its content, in any store that is served at this address."""
    response = send_file(io.BytesIO(content), media_type)
    if request.path.startswith(("/media/song.", "/media/recording.")):
        response.headers["Cache-Control"] = f"private, max-age={CACHE_LIFETIME_S}"
    return response
