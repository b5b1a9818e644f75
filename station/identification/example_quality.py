"""Tell the user of an enrolled example that songs will not match reliably."""

import logging

from station.core.arrays import FloatArray
from station.core.text import make_printable
from station.identification.encoder import SiameseEncoder
from station.identification.features import BandHz, SongFeatures
from station.identification.template import Template

log = logging.getLogger(__name__)


def warn_of_poor_example(source: str, waveform: FloatArray, encoder: SiameseEncoder, band_hz: BandHz) -> None:
    """Log a warning that names `source` if the waveform is mostly noise within `band_hz`."""
    template = Template.from_features(SongFeatures.from_audio(waveform, band_hz), encoder)
    if template.is_noisy:
        log.warning(
            "%s: too poor to match reliably, since only %.0f%% of it is above the noise in detect.band_hz "
            "(%g to %g Hz); trim it to the song, or enroll a louder one too.",
            make_printable(source),
            100 * template.signal_fraction,
            *band_hz,
        )
