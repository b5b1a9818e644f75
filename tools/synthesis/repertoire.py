"""Generate themes with the structure of a chingolo's song, and random renditions of any theme."""

import numpy as np
from msgspec.structs import replace

from station_tools.synthesis.theme import (
    BUZZ_RATE_RANGE_HZ,
    MAX_BUZZ_DEPTH_HZ,
    MAX_SONG_S,
    MIN_SYLLABLE_S,
    PARAMETRIC_GESTURES,
    Syllable,
    Theme,
    clip_to_pitch_range,
)

TRILL_DUTY_CYCLE = 0.65


def generate_chingolo_theme(rng: np.random.Generator) -> Theme:
    """Return a theme of two to four whistles followed by a trill."""
    whistles = []
    start_s = 0.0
    whistle_count = rng.integers(2, 5)
    for _ in range(whistle_count):
        whistle = _generate_whistle(rng, start_s)
        whistles.append(whistle)
        gap_s = rng.uniform(0.04, 0.12)
        start_s += whistle.duration_s + gap_s
    return Theme(syllables=(*whistles, _generate_trill(rng, start_s)))


def _generate_whistle(rng: np.random.Generator, start_s: float) -> Syllable:
    gesture = PARAMETRIC_GESTURES[rng.integers(len(PARAMETRIC_GESTURES))]
    duration_s = rng.uniform(0.14, 0.36)
    low_hz = rng.uniform(2800, 4800)
    high_hz = low_hz + rng.uniform(500, 2400)
    is_falling = gesture == "exponential" or (gesture == "linear" and rng.random() < 0.5)
    start_phase_deg = rng.uniform(0, 360)
    end_phase_deg = start_phase_deg + rng.uniform(120, 300)
    return Syllable(
        start_s=start_s,
        duration_s=duration_s,
        gesture=gesture,
        hz=(high_hz, low_hz) if is_falling else (low_hz, high_hz),
        phase_deg=(start_phase_deg, end_phase_deg),
    )


def _generate_trill(rng: np.random.Generator, start_s: float) -> Syllable:
    period_s = rng.uniform(0.05, 0.11)
    start_hz = rng.uniform(5800, 7500)
    end_hz = rng.uniform(3000, 4000)
    trill_duration_s = rng.uniform(0.5, 0.9)
    return Syllable(
        start_s=start_s,
        duration_s=TRILL_DUTY_CYCLE * period_s,
        gesture="exponential",
        hz=(start_hz, end_hz),
        repeats=int(trill_duration_s / period_s),
        period_s=period_s,
    )


def generate_rendition(theme: Theme, rng: np.random.Generator) -> Theme:
    """Return the theme perturbed by log-normal factors with the deviations of `theme.variation`.

    Half of the variance in pitch and timing is common to the song, and half is drawn per syllable.
    Syllables that would end after MAX_SONG_S are dropped.
    """
    variation = theme.variation

    def draw_factor(deviation: float) -> float:
        """Return a factor whose logarithm has half of the variance `deviation ** 2`."""
        return float(np.exp(rng.normal(0, deviation / 2**0.5)))

    pitch_scale = draw_factor(variation.pitch)
    time_scale = draw_factor(variation.timing)
    syllables = []
    # The onset of the previous syllable's last repeat, in the theme and in the rendition.
    theme_onset_s = 0.0
    rendition_onset_s = 0.0
    for syllable in sorted(theme.syllables, key=lambda syllable: syllable.start_s):
        interval_s = (syllable.start_s - theme_onset_s) * time_scale * draw_factor(variation.timing)
        start_s = max(0.0, rendition_onset_s + interval_s)
        start_pitch_factor = draw_factor(variation.pitch)
        end_pitch_factor = draw_factor(variation.pitch)
        duration_s = max(MIN_SYLLABLE_S, syllable.duration_s * time_scale * draw_factor(variation.duration))
        period_s = max(syllable.period_s * time_scale * draw_factor(variation.timing), duration_s / 2)
        repeats = 1
        if syllable.repeats > 1:
            repeats = max(2, round(syllable.repeats * draw_factor(variation.repeats * 2**0.5)))

        theme_onset_s = syllable.start_s + (syllable.repeats - 1) * syllable.period_s
        rendition_onset_s = start_s + (repeats - 1) * period_s
        if rendition_onset_s + duration_s > MAX_SONG_S:
            break
        pitch_factors = np.linspace(start_pitch_factor, end_pitch_factor, len(syllable.hz))
        hz = clip_to_pitch_range(pitch_scale * pitch_factors * syllable.hz)
        buzz = syllable.buzz
        if buzz:
            rate_hz = buzz.rate_hz * draw_factor(variation.buzz_rate * 2**0.5)
            depth_factor = draw_factor(variation.buzz_depth * 2**0.5)
            buzz = replace(
                buzz,
                rate_hz=float(np.clip(rate_hz, *BUZZ_RATE_RANGE_HZ)),
                depth_hz=tuple(min(depth_factor * depth, MAX_BUZZ_DEPTH_HZ) for depth in buzz.depth_hz),
            )
        syllables.append(
            replace(
                syllable,
                start_s=start_s,
                duration_s=duration_s,
                hz=hz,
                repeats=repeats,
                period_s=period_s,
                buzz=buzz,
            )
        )
    return replace(theme, syllables=tuple(syllables)) if syllables else theme
