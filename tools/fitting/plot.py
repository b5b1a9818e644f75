"""Plot a recorded song, its fitted pitch contours and the synthetic song, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.results.spectrograms import draw_spectrogram
from station_tools.fitting.notes import HOP_S
from station_tools.fitting.song_fit import compute_contour
from station_tools.fitting.theme_fit import MAX_ADEQUATE_ERROR, Rendition
from station_tools.synthesis.syrinx import synthesize_song
from station_tools.synthesis.theme import Theme, interpolate_points

GESTURE_COLOURS = {"linear": "#0072b2", "sinusoidal": "#cc79a7", "exponential": "#009e73", "free": "#d55e00"}
PANEL_TITLES = ("Real song", "Fitted gestures", "Synthetic song (spectrogram error {error:.2f})")
BUZZ_ALPHA = 0.3
OMITTED_STYLE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
ERROR_COLOUR = "#c00000"
FIGURE_SIZE_INCHES = (15, 4.2)
SPECTROGRAM_SIZE_PIXELS = (900, 360)


def plot_fit(rendition: Rendition, band_hz: tuple[float, float], output_path: Path) -> None:
    """Write a PNG that compares a recorded song with the theme that was fitted to it."""
    waveform = rendition.waveform
    theme = rendition.fit.theme
    figure = Figure(FIGURE_SIZE_INCHES, layout="constrained")
    panels = figure.subplots(1, len(PANEL_TITLES), sharex=True, sharey=True)
    recording_axes, contour_axes, synthesis_axes = panels
    _plot_spectrogram(recording_axes, waveform, band_hz)
    _plot_spectrogram(contour_axes, waveform, band_hz, alpha=0.3)
    _plot_spectrogram(synthesis_axes, synthesize_song(theme), band_hz)
    _plot_contours(contour_axes, theme, rendition.quality.syllable_errors)
    for note in rendition.fit.omitted_notes:
        contour_axes.plot(
            np.arange(note.start_frame, note.stop_frame) * HOP_S, note.pitch_hz / 1000, **OMITTED_STYLE
        )
    duration_s = len(waveform) / SAMPLE_RATE_HZ
    for axes, title in zip(panels, PANEL_TITLES, strict=True):
        axes.set(
            title=title.format(error=rendition.quality.spectrogram_error),
            xlabel="Time (s)",
            xlim=(0, duration_s),
            ylim=(0, band_hz[1] / 1000),
        )
    recording_axes.set_ylabel("Frequency (kHz)")
    figure.savefig(output_path, format="png", dpi=100)


def _plot_spectrogram(
    axes: Axes, waveform: FloatArray, band_hz: tuple[float, float], alpha: float = 1
) -> None:
    image = np.asarray(draw_spectrogram(waveform, band_hz, SPECTROGRAM_SIZE_PIXELS))
    extent = (0, len(waveform) / SAMPLE_RATE_HZ, 0, band_hz[1] / 1000)
    axes.imshow(image, "gray", vmin=0, vmax=255, aspect="auto", extent=extent, alpha=alpha)


def _plot_contours(axes: Axes, theme: Theme, errors: Sequence[float]) -> None:
    for number, (syllable, error) in enumerate(zip(theme.syllables, errors, strict=True), 1):
        times_s, pitch_hz = compute_contour(syllable)
        colour = GESTURE_COLOURS[syllable.gesture]
        axes.plot(times_s.T, pitch_hz / 1000, color=colour, linewidth=1.5)
        upper_hz = pitch_hz
        if syllable.buzz:
            depths_hz = interpolate_points(syllable.buzz.depth_hz, np.linspace(0, 1, len(pitch_hz)))
            depths_hz += syllable.buzz.amplitude_depth * syllable.buzz.rate_hz  # its sidebands
            upper_hz = pitch_hz + depths_hz
            for repeat_times_s in times_s:
                axes.fill_between(
                    repeat_times_s,
                    (pitch_hz - depths_hz) / 1000,
                    upper_hz / 1000,
                    color=colour,
                    alpha=BUZZ_ALPHA,
                    linewidth=0,
                )
        label = f"{number} ×{syllable.repeats}" if syllable.repeats > 1 else str(number)
        is_inadequate = error > MAX_ADEQUATE_ERROR
        axes.annotate(
            f"{label}\n{error:.1f}" if is_inadequate else label,
            (times_s[0, 0], upper_hz.max() / 1000),
            (0, 4),
            textcoords="offset points",
            size=8,
            color=ERROR_COLOUR if is_inadequate else "black",
        )
    handles: list[Artist] = [
        Line2D([], [], color=colour, label=gesture) for gesture, colour in GESTURE_COLOURS.items()
    ]
    handles.append(Patch(color="grey", alpha=BUZZ_ALPHA, label="buzz"))
    handles.append(Line2D([], [], label="omitted", **OMITTED_STYLE))
    axes.legend(handles=handles, loc="upper center", ncols=3, fontsize=8, frameon=False)
