"""One branch of the Siamese network: from a song's features to an embedding that keeps its time axis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from station.core.arrays import FloatArray
from station.core.outputs import compute_file_digest
from station.dsp.filters import compute_moving_average
from station.dsp.scaling import NORM_EPSILON, scale_to_energy
from station.identification.features import BAND_COUNT, SongFeatures
from station.inference.interpreter import TfliteModel
from station.inference.model_card import SHIPPED_MODEL_DIRECTORY, read_model_card

DEFAULT_ENCODER_PATH = SHIPPED_MODEL_DIRECTORY / "encoder.tflite"
EMBEDDING_VERSION = 3  # libraries cache embeddings, so other defaults need a new one
EMBEDDING_WIDTH = 3 * BAND_COUNT  # per band, one ridge value and two network outputs
INT8_FULL_SCALE = 127


@dataclass(frozen=True, kw_only=True)
class EncoderParameters:
    """Tuned on the real recordings of docs/measurements.md, except the margin, which the network fixes.

    A step is two STFT frames, 11.6 ms.
    """

    network_energy_fraction: float = 0.55  # the rest is ridges; on real birds both beat either alone
    equalization_exponent: float = 0.25  # a band's gain is its energy to the power of minus this
    equalization_band_count: int = 5  # moving average of the bands' energies
    equalization_floor: float = 0.03  # added to them, as a fraction of the largest; limits the gain
    tile_steps: int = 64  # length of the network's input
    tile_margin_steps: int = 4  # the network's receptive field to either side; discarded between tiles
    running_mean_steps: int = 45  # window of the mean that is subtracted from the network's output


ENCODER_PARAMETERS = EncoderParameters()


class SiameseEncoder:
    """Computes song embeddings with the model at `path`, by default the shipped one."""

    def __init__(
        self, path: Path | None = None, *, parameters: EncoderParameters = ENCODER_PARAMETERS
    ) -> None:
        self.path = path or DEFAULT_ENCODER_PATH
        read_model_card(self.path, "encoder")
        self.digest = compute_file_digest(self.path)
        self.parameters = parameters
        self._model = TfliteModel(self.path)

    def compute_embedding(self, features: SongFeatures) -> FloatArray:
        """Return the embedding, shape (steps, EMBEDDING_WIDTH), with unit norm; all zero for silence.

        The first `BAND_COUNT` columns are the ridge layer, and the rest are the network's output. Both are
        compressed and equalized, so that two songs that share only their loudest note are not similar.
        """
        parameters = self.parameters
        ridges = _compress_magnitudes(pool_ridges(features.feature_tensor))
        network_output = self._run_in_tiles(features.feature_tensor)
        network_output = _compress_magnitudes(subtract_running_mean(network_output, parameters=parameters))
        # Silence gives zeros, not the network's response to it.
        fraction = parameters.network_energy_fraction if features.log_snr.any() else 0
        parts = [scale_to_energy(ridges, 1 - fraction), scale_to_energy(network_output, fraction)]
        return _equalize_bands(np.concatenate(parts, axis=1), parameters)

    def _run_in_tiles(self, feature_tensor: FloatArray) -> FloatArray:
        """Run the network on overlapping tiles of one length, since resizing costs as much as inference."""
        tile_steps = self.parameters.tile_steps
        margin_steps = self.parameters.tile_margin_steps
        step_count = len(feature_tensor) // 2
        last_start = max(0, step_count - tile_steps)
        output = np.empty((step_count, EMBEDDING_WIDTH - BAND_COUNT), np.float32)
        valid_steps = 0
        for start in (*range(0, last_start, tile_steps - 2 * margin_steps), last_start):
            stop = start + tile_steps
            tile_output = self._model(feature_tensor[None, 2 * start : 2 * stop])[0]
            output[valid_steps:stop] = tile_output[valid_steps - start :]
            valid_steps = stop - margin_steps
        return output


def pool_ridges(feature_tensor: FloatArray) -> FloatArray:
    """Return the ridge layer at the embedding's time resolution, shape (steps, BAND_COUNT)."""
    return feature_tensor[::2, :, 0] + feature_tensor[1::2, :, 0]


def sum_by_band(values: FloatArray) -> FloatArray:
    """Sum each band's three columns, from shape (..., EMBEDDING_WIDTH) to (..., BAND_COUNT)."""
    return values[..., :BAND_COUNT] + values[..., BAND_COUNT::2] + values[..., BAND_COUNT + 1 :: 2]


def subtract_running_mean(
    network_output: FloatArray, *, parameters: EncoderParameters = ENCODER_PARAMETERS
) -> FloatArray:
    """Remove the stationary component, which describes the habitat and not the song.

    The mean is a product with a band matrix, so that training can apply this to TensorFlow tensors.

    Args:
        network_output: Shape (..., steps, features).
    """
    step_count = network_output.shape[-2]
    is_in_window = np.abs(np.arange(1 - step_count, step_count)) <= parameters.running_mean_steps // 2
    window = sliding_window_view(is_in_window.astype(np.float32), step_count)[::-1].copy()
    running_mean: FloatArray = (window @ network_output) / (window @ np.ones((step_count, 1), np.float32))
    return network_output - running_mean


def quantize_embedding(embedding: FloatArray) -> bytes:
    """Return the embedding as int8 values at full scale."""
    scale = INT8_FULL_SCALE / (np.abs(embedding).max() + NORM_EPSILON)
    return bytes(np.rint(embedding * scale).astype(np.int8).tobytes())


def dequantize_embedding(quantized: bytes) -> FloatArray:
    """Invert `quantize_embedding`, to shape (steps, EMBEDDING_WIDTH) and unit norm."""
    values = np.frombuffer(quantized, np.int8).astype(np.float32)
    return scale_to_energy(values, 1).reshape(-1, EMBEDDING_WIDTH)


def _compress_magnitudes(values: FloatArray) -> FloatArray:
    return np.copysign(np.sqrt(np.abs(values)), values)


def _equalize_bands(embedding: FloatArray, parameters: EncoderParameters) -> FloatArray:
    """Partly flatten the embedding's energy over frequency, and scale it to unit norm."""
    column_energies = np.einsum("sc,sc->c", embedding, embedding)
    energies = compute_moving_average(
        sum_by_band(column_energies), parameters.equalization_band_count, axis=0
    )
    energies += parameters.equalization_floor * energies.max() + NORM_EPSILON
    gains = energies**-parameters.equalization_exponent
    column_gains = np.concatenate([gains, gains.repeat(2)])
    column_gains /= np.sqrt(column_energies @ column_gains**2) + NORM_EPSILON
    return np.asarray(embedding * column_gains)
