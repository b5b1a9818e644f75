"""Additive synthesis of one note from a vector of traits, each of which is about standard normal.

Nearby vectors give similar notes, so a Gaussian distribution of vectors is a style. The syrinx model gives
only nearly pure tones, and species differ as much in timbre as in pitch contour.
"""

import math
from typing import NamedTuple

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station_tools.synthesis.signals import generate_smooth_noise

CONTOUR_KNOT_COUNT = 8
ENVELOPE_KNOT_COUNT = 4
CONTROL_POINT_COUNT = 64  # of the pitch contour and the envelope
DURATION_RANGE_S = (0.006, 1.5)
PITCH_RANGE_HZ = (250, 11_000)
MAX_PARTIAL_HZ = 11_000
MAX_PARTIAL_COUNT = 18
PROGRESS = np.linspace(0, 1, CONTROL_POINT_COUNT)
SMOOTHING_KERNEL = np.full(7, 1 / 7)


class NoteTraits(NamedTuple):
    """A timbre's trait has an effect only above a threshold, so most notes are plain whistles."""

    pitch: float
    duration: float
    extent: float  # of the pitch contour
    slope: float
    arch: float
    complexity: float
    time_warp: float
    attack: float
    decay: float
    level: float
    buzz: float
    buzz_rate: float
    buzz_depth: float
    pulsation: float
    harmonics: float
    stack: float  # many harmonics of a low fundamental, under a formant at the pitch
    stack_density: float
    formant_width: float
    noise: float
    noise_rate: float
    second_voice: float
    second_voice_interval: float


NAMED_TRAIT_COUNT = len(NoteTraits._fields)
NOTE_TRAIT_COUNT = NAMED_TRAIT_COUNT + CONTOUR_KNOT_COUNT + ENVELOPE_KNOT_COUNT


def synthesize_note(
    trait_vector: FloatArray, pitch_scale: float, time_scale: float, rng: np.random.Generator
) -> FloatArray:
    """Return the waveform of a note. `trait_vector` has `NoteTraits`, then contour and envelope knots."""
    traits = NoteTraits(*trait_vector[:NAMED_TRAIT_COUNT].tolist())
    duration_s = _clip(0.08 * time_scale * math.exp(0.9 * traits.duration), *DURATION_RANGE_S)
    centre_hz = _clip(3600 * pitch_scale * math.exp(0.4 * traits.pitch), *PITCH_RANGE_HZ)
    contour = _compute_contour(traits, trait_vector[NAMED_TRAIT_COUNT:-ENVELOPE_KNOT_COUNT], duration_s)
    points = [centre_hz * np.exp(contour), _compute_envelope(traits, trait_vector[-ENVELOPE_KNOT_COUNT:])]
    pitches_hz, envelope = _upsample(np.array(points, np.float32), duration_s)
    sample_count = len(envelope)
    if traits.buzz > 0.7:
        rate_hz = 80 * math.exp(0.7 * traits.buzz_rate)
        modulation = np.sin(np.arange(sample_count, dtype=np.float32) * (math.tau * rate_hz / SAMPLE_RATE_HZ))
        depth = min(1, 2 * (traits.buzz - 0.7))
        pitches_hz *= 1 + depth * min(0.3, 0.07 * math.exp(0.6 * traits.buzz_depth)) * modulation
        envelope *= 1 + depth * _clip(0.5 + 0.5 * traits.pulsation, 0, 1) * np.roll(modulation, 40)
    if traits.noise > 0.8:
        deviation = generate_smooth_noise(sample_count, 1200 * math.exp(0.6 * traits.noise_rate), rng)
        pitches_hz *= 1 + min(0.3, 0.15 * (traits.noise - 0.8)) * deviation
    return np.asarray(envelope * _sum_partials(traits, pitches_hz, centre_hz))


def _compute_contour(traits: NoteTraits, knots: FloatArray, duration_s: float) -> FloatArray:
    """Return ln(pitch / centre). Long notes and harmonic stacks have flatter contours."""
    progress = PROGRESS ** math.exp(0.35 * traits.time_warp)
    knot_span = _clip(3 * (duration_s / 0.08) ** 0.4 * math.exp(0.3 * traits.complexity), 1, len(knots) - 1)
    detail = np.interp(progress * knot_span, np.arange(len(knots)), knots)
    detail = np.convolve(detail - detail[-1], SMOOTHING_KERNEL, "same")
    detail[:3] = detail[3]
    contour = (
        (traits.slope - 0.4) * (2 * progress - 1)
        + (0.7 * traits.arch + 0.3) * (1 - 2 * (2 * progress - 1) ** 2)
        + 0.6 * math.exp(0.5 * traits.complexity) * detail
    )
    extent = min(0.3, 0.115 * math.exp(0.7 * traits.extent - 0.2 * max(0, traits.duration)))
    if traits.stack > 0.8:
        extent *= 0.6
    return np.asarray(0.7 * np.tanh(extent * (contour - contour.mean()) / 0.7))


def _compute_envelope(traits: NoteTraits, knots: FloatArray) -> FloatArray:
    levels_db = 4 * traits.level + 4 * np.interp(PROGRESS * (len(knots) - 1), np.arange(len(knots)), knots)
    attack = np.minimum(1, PROGRESS / min(0.8, 0.2 * math.exp(0.8 * traits.attack)))
    decay = np.minimum(1, (1 - PROGRESS) / min(0.8, 0.25 * math.exp(0.8 * traits.decay)))
    return np.asarray(10 ** (levels_db / 20) * (attack * decay) ** 1.5)


def _upsample(points: FloatArray, duration_s: float) -> FloatArray:
    """Interpolate each row of control points linearly, to about `duration_s` at the sample rate."""
    step_length = round(duration_s * SAMPLE_RATE_HZ / (CONTROL_POINT_COUNT - 1))
    ramp = np.arange(step_length, dtype=np.float32) / step_length
    return np.asarray(points[:, :-1, None] + np.diff(points)[..., None] * ramp).reshape(len(points), -1)


def _clip(value: float, low: float, high: float) -> float:
    return min(high, max(low, value))


def _sum_partials(traits: NoteTraits, pitches_hz: FloatArray, centre_hz: float) -> FloatArray:
    phases = (np.cumsum(pitches_hz, dtype=float) * (math.tau / SAMPLE_RATE_HZ)).astype(np.float32)
    if traits.stack > 0.8:
        ratios = np.arange(1, MAX_PARTIAL_COUNT + 1) / (1 + 2 * math.exp(0.7 * traits.stack_density))
        gains = 1 / (1 + (np.log(ratios) / (0.35 * math.exp(0.5 * traits.formant_width))) ** 2)
        gains /= np.linalg.norm(gains)
    else:
        ratios = np.arange(1.0, 5)
        gains = 10 ** (-max(2, 26 - 10 * traits.harmonics) * (ratios - 1) ** 0.7 / 20)
    if traits.second_voice > 1:
        ratios = np.append(ratios, math.exp(0.3 * traits.second_voice_interval))
        gains = np.append(gains, min(1, 1.5 * (traits.second_voice - 1)))
    is_audible = ratios * centre_hz <= max(MAX_PARTIAL_HZ, ratios[0] * centre_hz)
    partials = np.sin(ratios[is_audible, None].astype(np.float32) * phases)
    return np.asarray(gains[is_audible].astype(np.float32) @ partials)
