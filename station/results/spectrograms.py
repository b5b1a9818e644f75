"""Draw spectrogram images with Pillow, since the station has no plotting library."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.core.errors import InputError
from station.core.outputs import write_output
from station.dsp.stft import compute_power, compute_stft
from station.identification.features import BandHz, select_n_fft
from station.identification.library import EntryKind, Library

DYNAMIC_RANGE_DB = 45
MIN_DYNAMIC_RANGE_DB = 15
POWER_EPSILON = 1e-20
SILENCE_DB = -190  # a frame below this is zero padding
TILE_SIZE_PX = (360, 130)
TILE_S = 4.0
MAX_TILE_COUNT = 400
COLUMN_COUNT = 4
MARGIN_PX = 10
CAPTION_HEIGHT_PX = 22
MAX_CAPTION_LENGTH = 45


def draw_spectrogram(
    waveform: FloatArray, band_hz: BandHz, size_px: tuple[int, int], range_db: float = DYNAMIC_RANGE_DB
) -> Image.Image:
    """Return a grey image, dark on white, from 0 Hz at the bottom to the top of `band_hz`."""
    n_fft = select_n_fft(band_hz)
    start_bin, last_bin = (round(frequency_hz * n_fft / SAMPLE_RATE_HZ) for frequency_hz in band_hz)
    power = compute_power(compute_stft(np.pad(waveform, n_fft // 2), n_fft, n_fft // 4))
    level_db = 10 * np.log10(power[:, : last_bin + 1] + POWER_EPSILON)
    band_db = level_db[:, start_bin:]
    peak_db = band_db.max()
    background_db = np.median(band_db[band_db.max(axis=1) >= min(peak_db, SILENCE_DB)])
    white_db = min(max(peak_db - range_db, background_db), peak_db - MIN_DYNAMIC_RANGE_DB)
    darkness = ((level_db - white_db) / (peak_db - white_db)).clip(0, 1) * (peak_db > SILENCE_DB)
    pixels = (255 * (1 - darkness.T[::-1])).astype(np.uint8)
    return Image.fromarray(pixels).resize(size_px, Image.Resampling.LANCZOS)


def draw_tile(waveform: FloatArray, band_hz: BandHz) -> Image.Image:
    """Return the spectrogram of the first TILE_S seconds, so that every tile has the same scale."""
    sample_count = int(TILE_S * SAMPLE_RATE_HZ)
    return draw_spectrogram(np.pad(waveform, (0, sample_count))[:sample_count], band_hz, TILE_SIZE_PX)


def draw_contact_sheet(
    captions: Sequence[str], waveforms: Iterable[FloatArray], band_hz: BandHz
) -> Image.Image:
    """Return a grid of captioned tiles."""
    column_count = min(COLUMN_COUNT, len(captions))
    row_count = math.ceil(len(captions) / column_count)
    cell_width = TILE_SIZE_PX[0] + MARGIN_PX
    cell_height = TILE_SIZE_PX[1] + CAPTION_HEIGHT_PX + MARGIN_PX
    footer_top = row_count * cell_height + MARGIN_PX
    sheet = Image.new("L", (column_count * cell_width + MARGIN_PX, footer_top + CAPTION_HEIGHT_PX), color=235)
    canvas = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(size=14)
    for index, (caption, waveform) in enumerate(zip(captions, waveforms, strict=True)):
        left = MARGIN_PX + index % column_count * cell_width
        top = MARGIN_PX + index // column_count * cell_height
        sheet.paste(draw_tile(waveform, band_hz), (left, top + CAPTION_HEIGHT_PX))
        text = caption if len(caption) <= MAX_CAPTION_LENGTH else f"{caption[:22]}...{caption[-20:]}"
        canvas.text((left, top + 2), text, fill=0, font=font)
    footer = f"Each shows {TILE_S:g} s, and 0 to {band_hz[1] / 1000:g} kHz."
    canvas.text((MARGIN_PX, footer_top), footer, fill=70, font=font)
    return sheet


def write_library_sheet(
    library: Library, kind: EntryKind, names: Sequence[str], band_hz: BandHz, path: Path
) -> None:
    """Write the numbered examples of each of `names`, or else the first example of every entry, as PNG."""
    entries = [library.find_entry(kind, name) for name in names]
    entries = entries or [entry for entry in library.list_entries() if entry.kind == kind]
    examples_per_entry = MAX_TILE_COUNT // len(names) if names else 1
    examples = [
        (f"{entry.name} ({f'example {example_id}' if names else entry.status})", example_id)
        for entry in entries
        for example_id in entry.example_ids[:examples_per_entry]
    ]
    if not 0 < len(examples) <= MAX_TILE_COUNT:
        raise InputError(f"{library.directory}: has {len(examples)} to draw; name 1 to {MAX_TILE_COUNT}")
    captions = [caption for caption, _ in examples]
    waveforms = (library.read_example(example_id) for _, example_id in examples)
    with write_output(path) as temporary_path:
        draw_contact_sheet(captions, waveforms, band_hz).save(temporary_path, "PNG")
