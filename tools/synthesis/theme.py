"""The theme model and its YAML file: the gestures of a song, and their variation between renditions."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from msgspec import Meta, field, to_builtins

from station.config.loader import read_yaml
from station.config.schema import Section
from station.core.arrays import FloatArray

PITCH_RANGE_HZ = (500.0, 12_000.0)
MIN_SYLLABLE_S = 0.002
MAX_SONG_S = 30.0
MAX_RELATIVE_DEVIATION = 0.3
BUZZ_RATE_RANGE_HZ = (10.0, 1000.0)
MAX_BUZZ_DEPTH_HZ = 3000.0
EXPONENTIAL_TIME_CONSTANTS = 3  # in the duration of an exponential gesture

YAML_HEADER = """# A theme for `station-tools synthesize`. This file can be edited.
# variation    relative standard deviations between renditions (0.02 is 2%)
# gesture, hz  linear or exponential: [start, end] frequency
#              sinusoidal: [minimum, maximum] frequency; phase_deg is the [start, end] phase
#              free: frequencies at equal time intervals, interpolated linearly
# loudness_db  relative levels at equal time intervals, interpolated linearly
# repeats      number of syllables in a trill; period_s is the interval between their onsets
# buzz         fast modulation around the gesture, at rate_hz
#              depth_hz: peak frequency deviations at equal time intervals, interpolated linearly
#              amplitude_depth: amplitude modulation index, from 0 to 1
#              noise: fraction of the frequency modulation's power that is random, from 0 to 1
"""

Gesture = Literal["linear", "sinusoidal", "exponential", "free"]
PARAMETRIC_GESTURES: tuple[Gesture, ...] = ("linear", "sinusoidal", "exponential")

Pitch = Annotated[float, Meta(ge=PITCH_RANGE_HZ[0], le=PITCH_RANGE_HZ[1])]
RelativeDeviation = Annotated[float, Meta(ge=0, le=MAX_RELATIVE_DEVIATION)]
Decibels = Annotated[float, Meta(ge=-100, le=40)]
Degrees = Annotated[float, Meta(ge=-100_000, le=100_000)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
BuzzDepth = Annotated[float, Meta(ge=0, le=MAX_BUZZ_DEPTH_HZ)]


class Buzz(Section, frozen=True, omit_defaults=True):
    """Fast frequency and amplitude modulation of a gesture. YAML_HEADER describes the fields."""

    rate_hz: Annotated[float, Meta(ge=BUZZ_RATE_RANGE_HZ[0], le=BUZZ_RATE_RANGE_HZ[1])]
    depth_hz: Annotated[tuple[BuzzDepth, ...], Meta(min_length=1, max_length=1000)]
    amplitude_depth: Fraction = 0.0
    noise: Fraction = 0.0


class Syllable(Section, frozen=True, omit_defaults=True):
    """One pitch gesture, or a trill of its repeats. YAML_HEADER describes the fields."""

    start_s: Annotated[float, Meta(ge=0, le=MAX_SONG_S)]
    duration_s: Annotated[float, Meta(ge=MIN_SYLLABLE_S, le=MAX_SONG_S)]
    gesture: Gesture
    hz: Annotated[tuple[Pitch, ...], Meta(min_length=2, max_length=1000)]
    phase_deg: tuple[Degrees, Degrees] = (0.0, 180.0)
    loudness_db: Annotated[tuple[Decibels, ...], Meta(min_length=1, max_length=1000)] = (0.0,)
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    period_s: Annotated[float, Meta(ge=0, le=MAX_SONG_S)] = 0.0
    buzz: Buzz | None = None

    def __post_init__(self) -> None:
        if self.gesture != "free" and len(self.hz) != 2:
            raise ValueError(
                f"gesture {self.gesture} takes 2 values in hz, not {len(self.hz)}; for more, use gesture free"
            )
        if self.repeats > 1 and self.period_s < self.duration_s / 2:
            raise ValueError(
                f"period_s {self.period_s:g} is below half of duration_s {self.duration_s:g}; "
                "set it to the interval between the onsets of the repeats"
            )
        if self.end_s > MAX_SONG_S:
            raise ValueError(f"ends at {self.end_s:g} s, after the limit of {MAX_SONG_S:g} s; shorten it")

    @property
    def end_s(self) -> float:
        """The end time of the last repeat."""
        return self.start_s + (self.repeats - 1) * self.period_s + self.duration_s

    def compute_onsets_s(self) -> FloatArray:
        """Return the start of each repeat."""
        return self.start_s + self.period_s * np.arange(self.repeats)

    def compute_pitch_hz(self, progress: FloatArray) -> FloatArray:
        """Return the pitch at `progress`, which runs from 0 to 1 over one repeat, without the buzz.

        The parametric gestures are those of Bistel, Martinez and Mindlin (2021), Table 1.
        """
        first_hz = self.hz[0]
        last_hz = self.hz[-1]
        if self.gesture == "exponential":
            return np.asarray(last_hz + (first_hz - last_hz) * compute_exponential_decay(progress))
        if self.gesture == "sinusoidal":
            phases = np.radians(interpolate_points(self.phase_deg, progress))
            return np.asarray((first_hz + last_hz) / 2 + (last_hz - first_hz) / 2 * np.sin(phases))
        return interpolate_points(self.hz, progress)


class Variation(Section, frozen=True):
    """Relative standard deviations between renditions. The paper measured none above 3%."""

    pitch: RelativeDeviation = 0.015
    duration: RelativeDeviation = 0.03
    timing: RelativeDeviation = 0.02
    repeats: RelativeDeviation = 0.1
    buzz_rate: RelativeDeviation = 0.03
    buzz_depth: RelativeDeviation = 0.1


class Theme(Section, frozen=True, kw_only=True):
    """A song type, as a sequence of syllables."""

    version: Annotated[int, Meta(ge=1, le=1)] = 1
    variation: Variation = field(default_factory=Variation)
    syllables: Annotated[tuple[Syllable, ...], Meta(min_length=1, max_length=1000)]

    @property
    def duration_s(self) -> float:
        """The latest end time of any syllable."""
        return max(syllable.end_s for syllable in self.syllables)


def read_theme(path: Path) -> Theme:
    """Read and validate a theme's YAML file."""
    return read_yaml(path, Theme)


def write_theme(theme: Theme, path: Path) -> None:
    """Write a theme as YAML, without the fields that have no effect."""
    document = json.loads(json.dumps(to_builtins(theme, enc_hook=float)))  # converts tuples to lists
    for syllable in document["syllables"]:
        if syllable["gesture"] != "sinusoidal":
            syllable.pop("phase_deg", None)
        if "repeats" not in syllable:
            syllable.pop("period_s", None)
    if not any(syllable.buzz for syllable in theme.syllables):
        del document["variation"]["buzz_rate"], document["variation"]["buzz_depth"]
    text = yaml.safe_dump(document, default_flow_style=None, sort_keys=False, width=100)
    path.write_text(YAML_HEADER + text, "utf-8")


def interpolate_points(points: tuple[float, ...], progress: FloatArray) -> FloatArray:
    """Interpolate linearly between `points`, which are evenly spaced from progress 0 to 1."""
    return np.asarray(np.interp(progress, np.linspace(0, 1, len(points)), points))


def compute_exponential_decay(progress: FloatArray) -> FloatArray:
    """Return the weight of an exponential gesture's start frequency at `progress`, from 0 to 1."""
    return np.exp(-EXPONENTIAL_TIME_CONSTANTS * progress)


def clip_to_pitch_range(pitches_hz: FloatArray) -> tuple[float, ...]:
    """Return pitches limited to PITCH_RANGE_HZ, as a value for `Syllable.hz`."""
    return tuple(pitches_hz.clip(*PITCH_RANGE_HZ).tolist())
