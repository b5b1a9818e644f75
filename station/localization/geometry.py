"""The microphone array's geometry with its declared errors, and the speed of sound."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from station.config.schema import ArrayConfig
from station.core.arrays import FloatArray, IntArray
from station.core.events import Temperature

ZERO_CELSIUS_K = 273.15
SPEED_OF_SOUND_AT_ZERO_CELSIUS_M_S = 331.3
NOMINAL_TEMPERATURE_C = 20  # converts the clock error to metres where the temperature is unknown


def compute_speed_of_sound(temperature_c: float) -> float:
    """Return the speed of sound in dry air, as an ideal gas, in m/s."""
    return float(SPEED_OF_SOUND_AT_ZERO_CELSIUS_M_S * (1 + temperature_c / ZERO_CELSIUS_K) ** 0.5)


def compute_relative_speed_error(temperature: Temperature) -> float:
    """Return the relative standard deviation of the speed of sound that the temperature's error causes."""
    return temperature.error_c / (2 * (temperature.celsius + ZERO_CELSIUS_K))


@dataclass(frozen=True, kw_only=True)
class ArrayGeometry:
    """The microphone positions and the allowed source heights. Errors are standard deviations."""

    microphones_m: FloatArray  # (microphones, 3): east, north, up
    heights_m: tuple[float, float]  # minimum and maximum height of a source
    survey_error_m: float = 0.0
    sync_error_s: float = 0.0
    wind_m_s: float = 0.0

    @classmethod
    def from_config(cls, array: ArrayConfig) -> Self:
        """Return the geometry that the config's `array` section declares."""
        return cls(
            microphones_m=np.array(array.microphones, float),
            heights_m=array.heights_m,
            survey_error_m=array.survey_error_m,
            sync_error_s=array.sync_error_s,
            wind_m_s=array.wind_m_s,
        )

    @cached_property
    def centre_m(self) -> FloatArray:
        """The centroid of the microphones, shape (3,)."""
        return np.asarray(self.microphones_m.mean(axis=0))

    @cached_property
    def aperture_m(self) -> float:
        """The largest distance between two microphones."""
        return float(self.compute_ranges_m(self.microphones_m).max())

    @property
    def channel_error_m(self) -> float:
        """The standard deviation that survey and clock errors add to each pseudorange."""
        clock_error_m = self.sync_error_s * compute_speed_of_sound(NOMINAL_TEMPERATURE_C)
        return float(np.hypot(self.survey_error_m, clock_error_m))

    def compute_ranges_m(self, positions_m: FloatArray) -> FloatArray:
        """Return the distance from each position (..., 3) to each microphone, shape (..., microphones)."""
        east_m, north_m, up_m = (
            positions_m[..., axis, None] - self.microphones_m[:, axis] for axis in range(3)
        )
        return np.asarray(np.sqrt(east_m * east_m + north_m * north_m + up_m * up_m))


@cache
def get_pair_indices(microphone_count: int) -> tuple[IntArray, IntArray]:
    """Return the first and second index of the pairs 1-2, 1-3 ... 2-3 ... The arrays must not be modified."""
    first, second = np.triu_indices(microphone_count, 1)
    return first, second


def compute_pair_differences(values: FloatArray) -> FloatArray:
    """Return the differences of values (..., microphones) in the order of `get_pair_indices`."""
    first, second = get_pair_indices(values.shape[-1])
    return np.asarray(values[..., first] - values[..., second])
