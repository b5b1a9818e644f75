"""A tracked note: the result of pitch tracking, and the input of trill detection and gesture fitting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from station.core.arrays import FloatArray
from station.core.constants import SAMPLE_RATE_HZ

HOP_LENGTH = 64
HOP_S = HOP_LENGTH / SAMPLE_RATE_HZ


@dataclass(frozen=True, kw_only=True)
class Note:
    """A continuous pitch contour. Each array has one value per frame, and frames are HOP_S apart."""

    start_frame: int
    pitch_hz: FloatArray
    level_db: FloatArray
    tonality: FloatArray  # fraction of the frame's power above the noise floor that is near the pitch

    @property
    def frame_count(self) -> int:
        """The duration in frames."""
        return len(self.pitch_hz)

    @property
    def stop_frame(self) -> int:
        """The index after the last frame."""
        return self.start_frame + self.frame_count

    @property
    def amplitudes(self) -> FloatArray:
        """The linear amplitude of each frame."""
        return np.asarray(10 ** (self.level_db / 20))

    @cached_property
    def peak_db(self) -> float:
        """The highest level."""
        return float(self.level_db.max())

    def slice_frames(self, start_frame: int, stop_frame: int) -> Self:
        """Return the part between two frames of the recording, which are within the note."""
        indices = slice(start_frame - self.start_frame, stop_frame - self.start_frame)
        return replace(
            self,
            start_frame=start_frame,
            pitch_hz=self.pitch_hz[indices],
            level_db=self.level_db[indices],
            tonality=self.tonality[indices],
        )
