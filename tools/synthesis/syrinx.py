"""Source-filter synthesis of songs. The source is the labial oscillator of the syrinx.

The oscillator is Eq. 1 of Bistel, Martinez and Mindlin (2021). As printed it diverges, so its
restoring force has the opposite sign here.
"""

from functools import cache

import numba
import numpy as np
import soxr

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station.dsp.stft import find_fast_fft_length
from station_tools.synthesis.signals import apply_filter, generate_smooth_noise
from station_tools.synthesis.theme import PITCH_RANGE_HZ, Buzz, Syllable, Theme, interpolate_points
from station_tools.synthesis.vocal_tract import tabulate_tract_response

GAMMA_PER_S = 24_000.0  # time scale of the labia
BETA = 1.0  # air sac pressure during phonation, dimensionless
OVERSAMPLING = 4
INTEGRATION_RATE_HZ = OVERSAMPLING * SAMPLE_RATE_HZ

FADE_S = 0.004  # at each end of a syllable
MIN_DURATION_TO_FADE_RATIO = 4  # a short syllable has shorter fades
TAIL_S = 0.02  # after the last syllable, for the impulse response of the vocal tract
PEAK_AMPLITUDE = 0.5
NOISE_KNOTS_PER_CYCLE = 3  # of a buzz's random modulation
MAX_EXCURSION = 1.5  # of a buzz's frequency, as a multiple of its depth
SMOOTH_NOISE_VARIANCE = 2 / 3  # of `generate_smooth_noise`

# The table from pitch to labial tension.
TENSION_RANGE = (0.02, 11)
TENSION_TABLE_SIZE = 120
CALIBRATION_SAMPLES = 2000  # simulated for each tension, at SAMPLE_RATE_HZ
TRANSIENT_STEPS = 2000  # discarded from those, at INTEGRATION_RATE_HZ


def synthesize_song(theme: Theme) -> FloatArray:
    """Return the waveform of a theme, without variation: float32, with a peak of PEAK_AMPLITUDE."""
    sample_count = int((theme.duration_s + TAIL_S) * SAMPLE_RATE_HZ) + 2  # 2 for rounding
    source = np.zeros(sample_count, np.float32)
    for syllable in theme.syllables:
        pressure = _synthesize_source(syllable)
        for repeat in range(syllable.repeats):
            start = round((syllable.start_s + repeat * syllable.period_s) * SAMPLE_RATE_HZ)
            source[start : start + len(pressure)] += pressure

    n_fft = find_fast_fft_length(sample_count)
    frequencies_hz = np.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE_HZ)
    response = np.interp(frequencies_hz, *tabulate_tract_response()).astype(np.complex64)
    waveform = np.fft.irfft(np.fft.rfft(source, n_fft, norm="ortho") * response, n_fft, norm="ortho")
    return normalize_peak(waveform[:sample_count])


def normalize_peak(waveform: FloatArray) -> FloatArray:
    """Return a waveform scaled to a peak of PEAK_AMPLITUDE."""
    return np.asarray(waveform * (PEAK_AMPLITUDE / np.abs(waveform).max()))


def _synthesize_source(syllable: Syllable) -> FloatArray:
    """Return the pressure at the input of the trachea for one repeat of a syllable."""
    sample_count = round(syllable.duration_s * SAMPLE_RATE_HZ)
    progress = np.linspace(0, 1, sample_count)
    pitch_hz = syllable.compute_pitch_hz(progress)
    gains = 10 ** (interpolate_points(syllable.loudness_db, progress) / 20)
    if syllable.buzz:
        deviations_hz, modulation_gains = _generate_modulation(syllable.buzz, progress)
        pitch_hz = (pitch_hz + deviations_hz).clip(*PITCH_RANGE_HZ)
        gains *= modulation_gains
    velocity = _integrate_labia(np.interp(pitch_hz, *_tabulate_tensions()))

    # The velocity grows with the pitch. That and the tract's gain are divided out, so that
    # `loudness_db` is the radiated level.
    envelope = gains / pitch_hz
    duration_to_fade_ratio = max(MIN_DURATION_TO_FADE_RATIO, syllable.duration_s / FADE_S)
    fade_progress = np.minimum(progress, 1 - progress) * duration_to_fade_ratio
    envelope *= np.sin(np.pi / 2 * np.minimum(fade_progress, 1)) ** 2
    decimated = soxr.resample(velocity, INTEGRATION_RATE_HZ, SAMPLE_RATE_HZ, "MQ")
    pressure = decimated[:sample_count] * envelope
    if not syllable.buzz:
        return np.asarray(pressure / _compute_tract_gains(pitch_hz))
    # A buzz is equalized by frequency, or its sidebands would ring at the resonance of the cavity.
    min_gain = _compute_tract_gains(np.array([pitch_hz.min(), pitch_hz.max() + syllable.buzz.rate_hz])).min()
    return apply_filter(pressure, lambda hz: 1 / np.maximum(_compute_tract_gains(hz), min_gain))


def _compute_tract_gains(frequencies_hz: FloatArray) -> FloatArray:
    table_hz, tract_response = tabulate_tract_response()
    return np.asarray(np.interp(frequencies_hz, table_hz, np.abs(tract_response)))


def _generate_modulation(buzz: Buzz, progress: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a buzz's frequency deviations in Hz and its gains, whose mean square is 1, for each sample."""
    sample_count = len(progress)
    phases = 2 * np.pi * buzz.rate_hz * np.arange(sample_count) / SAMPLE_RATE_HZ
    # Seeded by the duration, so that a theme is reproducible and its renditions differ.
    rng = np.random.default_rng(sample_count)
    noise = generate_smooth_noise(sample_count, NOISE_KNOTS_PER_CYCLE * buzz.rate_hz, rng)
    noise_gain = (buzz.noise / (2 * SMOOTH_NOISE_VARIANCE)) ** 0.5
    modulation = ((1 - buzz.noise) ** 0.5 * np.sin(phases) + noise_gain * noise).clip(
        -MAX_EXCURSION, MAX_EXCURSION
    )
    # In quadrature with the frequency modulation, so that the spectrum stays centred on the gesture.
    gains = (1 - buzz.amplitude_depth * np.cos(phases)) / (1 + buzz.amplitude_depth**2 / 2) ** 0.5
    return interpolate_points(buzz.depth_hz, progress) * modulation, gains


@cache
def _tabulate_tensions() -> tuple[FloatArray, FloatArray]:
    """Return pitches in Hz and the tensions k that produce them, measured from simulated zero crossings.

    The paper's quadratic for k is valid only from 2 to 7 kHz.
    """
    tensions = np.geomspace(*TENSION_RANGE, TENSION_TABLE_SIZE)
    pitches_hz = []
    for tension in tensions:
        velocity = _integrate_labia(np.full(CALIBRATION_SAMPLES, tension))[TRANSIENT_STEPS:]
        indices = np.flatnonzero((velocity[:-1] < 0) & (velocity[1:] >= 0))
        zero_crossings = indices + velocity[indices] / (velocity[indices] - velocity[indices + 1])
        pitches_hz.append(INTEGRATION_RATE_HZ / np.diff(zero_crossings).mean())
    return np.array(pitches_hz), tensions


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def _integrate_labia(tensions: FloatArray) -> FloatArray:
    """Integrate x' = y, y' = (BETA - x²) y - k x by fourth-order Runge-Kutta, in units of 1 / gamma.

    Args:
        tensions: k at SAMPLE_RATE_HZ, shape (samples,).

    Returns:
        The labial velocity y at INTEGRATION_RATE_HZ, shape (OVERSAMPLING * samples,).
    """
    step = GAMMA_PER_S / INTEGRATION_RATE_HZ
    velocity = np.empty(len(tensions) * OVERSAMPLING, np.float32)
    x = 1.0
    y = 0.0
    for index in range(len(velocity)):
        k = tensions[index // OVERSAMPLING]
        a1 = (BETA - x * x) * y - k * x
        x2 = x + step / 2 * y
        y2 = y + step / 2 * a1
        a2 = (BETA - x2 * x2) * y2 - k * x2
        x3 = x + step / 2 * y2
        y3 = y + step / 2 * a2
        a3 = (BETA - x3 * x3) * y3 - k * x3
        x4 = x + step * y3
        y4 = y + step * a3
        a4 = (BETA - x4 * x4) * y4 - k * x4
        x += step / 6 * (y + 2 * y2 + 2 * y3 + y4)
        y += step / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
        velocity[index] = y
    return velocity
