"""The songs of one site as columns: the input of the census."""

from dataclasses import dataclass, fields
from typing import Self

from station.core.arrays import BoolArray, FloatArray, IntArray

RADIUS_90_PER_SIGMA = 2.146  # sqrt(-2 ln 0.1): 90% of a bivariate normal lies within this many deviations


@dataclass(frozen=True, kw_only=True)
class SiteSongs:
    """Equally long arrays with one element per song, in any order."""

    timeline: IntArray  # times are comparable only within one; 0 is UTC
    start_s: FloatArray  # float64
    end_s: FloatArray
    x_m: FloatArray  # NaN if the song is unlocated
    y_m: FloatArray
    error_m: FloatArray  # the 90% radius
    major_m: FloatArray  # the semi-axes of the 90% ellipse, NaN if unknown
    minor_m: FloatArray
    azimuth_deg: FloatArray  # of the major axis, clockwise from +y
    theme: IntArray  # codes, -1 for none
    species: IntArray

    def __len__(self) -> int:
        return len(self.start_s)

    def select_rows(self, rows: IntArray | BoolArray | slice) -> Self:
        """Return the songs that an index array, a mask or a slice selects."""
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})
