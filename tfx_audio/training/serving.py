"""Exports a SavedModel that holds the Transform graph, so serving computes what training did."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft

from tfx_audio.features import pcm
from tfx_audio.preprocessing.default import FEATURES, LABEL
from tfx_audio.records.decoder import AUDIO, DTYPE, SHAPE
from tfx_audio.storage import files
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.task import Task
from tfx_audio.training.batches import model_inputs

_WAVEFORM = tf.TensorSpec([None, None], tf.float32, "waveform")
_LENGTHS = tf.TensorSpec([None], tf.int64, "num_samples")
_AUDIO_FEATURES = (AUDIO, "num_samples", "channels", "sample_rate", AUDIO + SHAPE, AUDIO + DTYPE)
_EXAMPLES = tf.TensorSpec([None], tf.string, "examples")


def export(
    model: keras.Model,
    transform: tft.TFTransformOutput,
    folder: str,
    *,
    task: Task,
    labels: list[str],
    sample_rate: int,
    pcm16: bool,
) -> None:
    """Writes the SavedModel. docs/components.md describes its signatures."""
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    # A Keras 2 object, so it is called beside the model and not inside it.
    module.transform = layer = transform.transform_features_layer()
    raw_spec = transform.raw_feature_spec()
    # Only what is needed, so that a later span may have other columns.
    audio_spec = {name: raw_spec[name] for name in _AUDIO_FEATURES if name in raw_spec}
    label_spec = audio_spec | {LABEL: raw_spec[LABEL]} if LABEL in raw_spec else raw_spec

    def classify(raw: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        features = layer(dict(raw))[FEATURES]
        inputs = model_inputs(features.to_tensor(), features.row_lengths())
        probabilities = model(inputs, training=False)
        return {"probabilities": probabilities, **task.outputs(probabilities, labels)}

    def padded(waveform: tf.Tensor, num_samples: tf.Tensor) -> dict[str, tf.Tensor]:
        # Stored as training's audio was, rounding included, and sent down the same graph.
        audio = tf.map_fn(
            lambda clip: pcm.encode(clip[0][: clip[1]], pcm16=pcm16),
            (waveform, num_samples),
            fn_output_signature=tf.string,
        )
        ones = tf.ones_like(num_samples)
        record = {
            AUDIO: audio,
            "num_samples": num_samples,
            "channels": ones,
            "sample_rate": ones * sample_rate,
            AUDIO + SHAPE: num_samples,
            AUDIO + DTYPE: tf.fill(tf.shape(ones), "int16" if pcm16 else "float32"),
        }
        return classify({k: _shaped(v, raw_spec[k]) for k, v in record.items() if k in raw_spec})

    def whole(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = tf.shape(waveform, tf.int64)
        return padded(waveform, tf.fill(shape[:1], shape[1]))

    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return classify(tf.io.parse_example(examples, audio_spec))

    def probabilities(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": from_examples(examples)["probabilities"]}

    def label_ids(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"label_id": layer(tf.io.parse_example(examples, label_spec))[LABEL]}

    signatures = {
        "serving_default": tf.function(whole, [_WAVEFORM], autograph=False),
        "padded": tf.function(padded, [_WAVEFORM, _LENGTHS], autograph=False),
        "examples": tf.function(from_examples, [_EXAMPLES], autograph=False),
        "probabilities": tf.function(probabilities, [_EXAMPLES], autograph=False),
        "label_ids": tf.function(label_ids, [_EXAMPLES], autograph=False),
    }
    tf.saved_model.save(module, folder, signatures)
    stored = {name: spec.dtype.name for name, spec in label_spec.items()}
    ModelCard(sample_rate, labels, stored, task.name).write(
        files.Storage.of(), files.absolute(folder)
    )


def _shaped(values: tf.Tensor, spec: Any) -> Any:
    """Gives one value per record the form that the schema gives that feature."""
    if isinstance(spec, tf.io.FixedLenFeature):
        return tf.reshape(values, [-1, *spec.shape])
    ragged = tf.RaggedTensor.from_tensor(values[:, None])
    return ragged if isinstance(spec, tf.io.RaggedFeature) else ragged.to_sparse()
