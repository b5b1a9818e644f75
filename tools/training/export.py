"""Import Keras quietly, and export its models as TFLite files with a model card."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from station.core.arrays import FloatArray
from station.core.outputs import check_outputs, write_output
from station.core.stderr import suppress_stderr
from station.inference.model_card import attach_model_card


def load_keras(seed: int) -> Any:
    """Import Keras with the TensorFlow backend, seed its random generators and return the module."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _suppress_output():
        import keras
    keras.utils.set_random_seed(seed)
    return keras


def export_model(
    model: Any,
    path: Path,
    card: dict[str, Any],
    *,
    include_weights: bool = False,
    precision: Literal["float32", "float16", "int8"] = "float32",
    arrays: Sequence[FloatArray] = (),
) -> None:
    """Convert a Keras model to TFLite, and write it with its card.

    Args:
        include_weights: Also attach the Keras weights, so that the model can be fine-tuned.
        precision: Of the weights. With int8, each layer's input is quantized at run time too. That saves
            memory in dense layers, but slows small convolutions. Attached weights have at least 16 bits.
        arrays: Attached instead of the weights, for `read_weights`.
    """
    import tensorflow as tf

    with _suppress_output():
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        if precision != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if precision == "float16":
            converter.target_spec.supported_types = [tf.float16]
        flatbuffer = converter.convert()
    dtype = "float32" if precision == "float32" else "float16"
    weights = [tensor.astype(dtype) for tensor in (model.get_weights() if include_weights else arrays)]
    check_outputs([path])  # again, because the file may have changed during training
    with write_output(path) as temporary_path:
        temporary_path.write_bytes(attach_model_card(flatbuffer, card, weights))


@contextlib.contextmanager
def _suppress_output() -> Iterator[None]:
    with (
        suppress_stderr(),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
