"""Random species: families of themes that share a style of notes and a syntax.

A song is a sequence of phrases, and a phrase repeats a syllable of a few notes. A species is a Gaussian
distribution of the traits of both. Its themes lie between its own prototypes and new draws from it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ
from station_tools.synthesis.notes import NOTE_TRAIT_COUNT, NoteTraits, synthesize_note
from station_tools.synthesis.random_themes import draw_log_uniform

MAX_NOTES_PER_SYLLABLE = 5
PHRASE_TYPE_COUNTS = (1, 1, 1, 2, 2, 3, 4, 6, 12)  # equally likely
LOW_VOICE_PROBABILITY = 0.12  # as of crows, gulls, ducks and owls
CALL_PROBABILITY = 0.25  # of a species with one or two syllables, given at long and irregular intervals
PITCH_INDEX = NoteTraits._fields.index("pitch")
STACK_INDEX = NoteTraits._fields.index("stack")
DURATION_INDEX = NoteTraits._fields.index("duration")
INDIVIDUAL_DEVIATION = 0.2  # of every trait, between the birds of a species
RENDITION_DEVIATION = 0.06  # of every trait, between the repeats of a note


class PhraseTraits(NamedTuple):
    """Each is about standard normal."""

    note_count: float
    duration: float
    note_gap: float
    syllable_gap: float
    pause: float  # after the phrase
    pitch_drift: float
    tempo_drift: float
    crescendo: float
    irregularity: float


@dataclass(frozen=True, kw_only=True)
class TraitDistribution:
    """A Gaussian with a diagonal covariance, and some standard normal draws that the themes share."""

    mean: FloatArray  # shape (traits,)
    deviation: FloatArray
    prototypes: FloatArray  # shape (phrase types, ..., traits)

    def draw_traits(self, novelty: float, rng: np.random.Generator) -> FloatArray:
        """Return one bird's version of the prototypes, which at a `novelty` of 1 is independent of them."""
        scores = math.sqrt(1 - novelty**2) * self.prototypes + novelty * rng.normal(
            size=self.prototypes.shape
        )
        offset = INDIVIDUAL_DEVIATION * rng.normal(size=self.mean.shape)
        return np.asarray(self.mean + offset + self.deviation * scores)


@dataclass(frozen=True, kw_only=True)
class Species:
    """The distributions from which a species' themes are drawn."""

    notes: TraitDistribution
    phrases: TraitDistribution
    novelty: float  # from 0, where all birds sing one theme, to 1
    is_ordered: bool  # whether the phrase types have a fixed order
    is_call: bool
    duration_s: float


def generate_species(rng: np.random.Generator) -> Species:
    """Return a random species."""
    is_call = rng.random() < CALL_PROBABILITY
    phrase_type_count = int(rng.choice((1, 1, 2) if is_call else PHRASE_TYPE_COUNTS))
    notes = _generate_distribution((phrase_type_count, MAX_NOTES_PER_SYLLABLE, NOTE_TRAIT_COUNT), rng)
    notes.deviation[PITCH_INDEX] *= 0.75
    if rng.random() < LOW_VOICE_PROBABILITY:
        notes.mean[PITCH_INDEX] = rng.uniform(-3.2, -1)
        notes.mean[STACK_INDEX] += 1.3
        notes.mean[DURATION_INDEX] += 0.8
    elif is_call:
        notes.mean[STACK_INDEX] += 0.4
    return Species(
        notes=notes,
        phrases=_generate_distribution((phrase_type_count, len(PhraseTraits._fields)), rng),
        novelty=rng.uniform(0.15, 0.6) if is_call else min(1, rng.uniform(0.25, 1.15)),
        is_ordered=rng.random() < 0.6,
        is_call=is_call,
        duration_s=draw_log_uniform(rng, 0.4 if is_call else 1, 3.5),
    )


def synthesize_species_song(species: Species, max_duration_s: float, rng: np.random.Generator) -> FloatArray:
    """Return a song of a new bird of the species, with a peak of 1."""
    duration_s = min(max_duration_s, species.duration_s * math.exp(rng.normal(0, 0.3)))
    waveform = np.zeros(int(max_duration_s * SAMPLE_RATE_HZ), np.float32)
    stop = 0
    for start_s, note in _generate_notes(species, rng):
        if start_s >= duration_s:
            break
        start = int(start_s * SAMPLE_RATE_HZ)
        stop = start + len(note)
        waveform[start:stop] += note[: len(waveform) - start]
    return np.asarray(waveform[:stop] / np.abs(waveform).max())


def _generate_distribution(shape: tuple[int, ...], rng: np.random.Generator) -> TraitDistribution:
    """Split each trait's unit variance at random into a part between species and a part within."""
    within_fractions = rng.beta(2, 2.5, shape[-1])
    return TraitDistribution(
        mean=np.sqrt(1 - within_fractions) * rng.normal(size=shape[-1]),
        deviation=np.sqrt(within_fractions),
        prototypes=rng.normal(size=shape),
    )


def _generate_notes(species: Species, rng: np.random.Generator) -> Iterator[tuple[float, FloatArray]]:
    """Yield the start time and the waveform of each note of a new theme, without end."""
    note_traits = species.notes.draw_traits(species.novelty, rng)
    phrase_traits = species.phrases.draw_traits(species.novelty, rng)
    type_count = len(phrase_traits)
    type_index = int(rng.integers(type_count)) if rng.random() < 0.3 else 0
    time_s = 0.0
    while True:
        phrase = PhraseTraits(*phrase_traits[type_index].tolist())
        note_count = int(min(MAX_NOTES_PER_SYLLABLE, 1 + math.exp(phrase.note_count - species.is_call)))
        gap_s = (0.3 if species.is_call else 0.045) * math.exp(0.8 * phrase.syllable_gap)
        jitter = min(0.6, (0.25 if species.is_call else 0.06) * math.exp(0.8 * phrase.irregularity))
        phrase_duration_s = 1.3 / type_count**0.8 * math.exp(0.8 * phrase.duration)
        phrase_start_s = time_s
        while time_s < phrase_start_s + phrase_duration_s:
            progress = (time_s - phrase_start_s) / phrase_duration_s - 0.5
            pitch_scale = math.exp(0.05 * phrase.pitch_drift * abs(phrase.pitch_drift) * progress)
            time_scale = math.exp(0.15 * phrase.tempo_drift * abs(phrase.tempo_drift) * progress)
            gain = 10 ** ((3 + 5 * phrase.crescendo) * progress / 20)
            for traits in note_traits[type_index, :note_count]:
                varied_traits = traits + (RENDITION_DEVIATION + jitter / 5) * rng.normal(size=traits.shape)
                varied_traits[PITCH_INDEX] = (varied_traits[PITCH_INDEX] + traits[PITCH_INDEX]) / 2
                note = synthesize_note(varied_traits, pitch_scale, time_scale, rng)
                yield time_s, gain * note
                time_s += len(note) / SAMPLE_RATE_HZ + 0.01 * math.exp(phrase.note_gap)
            time_s += gap_s * time_scale**2 * math.exp(rng.normal(0, jitter))
        time_s += 0.025 * math.exp(1.2 * phrase.pause)
        type_index = (type_index + 1) % type_count if species.is_ordered else int(rng.integers(type_count))
