"""Exports a SavedModel that holds the Transform graph, so serving computes what training did."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfx_audio.preprocessing.outputs import LABEL
from tfx_audio.records import tfrecord
from tfx_audio.storage import files
from tfx_audio.tasks.network import FEATURES, MASK, model_inputs
from tfx_audio.training.splits import Splits
from tfx_audio.training.transform_graph import LENGTHS, WAVEFORM
from tfx_audio.training.validation import calibrated_card

_EXAMPLES = tf.TensorSpec([None], tf.string, "examples")

Outputs = dict[str, tf.Tensor]


def export(model: keras.Model, splits: Splits, folder: str) -> None:
    """docs/components.md describes the signatures."""
    task, graph, card = splits.task, splits.graph, calibrated_card(model, splits)
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.transform = graph.layer
    raw_spec, label_spec = graph.raw_spec, graph.audio_spec
    if task.target == LABEL:
        label_spec = label_spec | {LABEL: raw_spec[LABEL]} if LABEL in raw_spec else raw_spec

    def of_features(features: tf.RaggedTensor) -> Outputs:
        frames = features.row_lengths()
        outputs = model(model_inputs(features.to_tensor(), frames), training=False)
        found = {"probabilities": outputs}
        if card.framing:
            found["num_frames"] = frames = -(-frames // card.framing.group)
            inside = tf.sequence_mask(frames, dtype=outputs.dtype)[..., None]
            found["probabilities"] = outputs = outputs[:, : tf.shape(inside)[1]] * inside
        return found | task.served(outputs, frames, card)

    def padded(waveform: tf.Tensor, num_samples: tf.Tensor) -> Outputs:
        return of_features(graph.features(waveform, num_samples))

    def whole(waveform: tf.Tensor) -> Outputs:
        shape = tf.shape(waveform, tf.int64)
        return padded_function(waveform, tf.fill(shape[:1], shape[1]))

    def from_examples(examples: tf.Tensor) -> Outputs:
        return of_features(
            graph.features_of_records(tf.io.parse_example(examples, graph.audio_spec))
        )

    def probabilities(examples: tf.Tensor) -> Outputs:
        found = examples_function(examples)
        return {name: found[name] for name in ("probabilities", "num_frames") if name in found}

    def bulk_inference(examples: tf.Tensor) -> Outputs:
        # The stock BulkInferrer fails on an output that is one text for each record.
        found = examples_function(examples)
        return {name: v[:, None] if v.shape.rank == 1 else v for name, v in found.items()}

    def label_ids(examples: tf.Tensor) -> Outputs:
        return {"label_id": graph.targets(examples, [LABEL])[LABEL]}

    def features_of_one(waveform: tf.Tensor) -> tf.Tensor:
        return graph.features(waveform[None], tf.shape(waveform, tf.int64)).values

    def network(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return model({FEATURES: features, MASK: mask}, training=False)

    def traced(function: Any, *specs: tf.TensorSpec) -> Any:
        return tf.function(function, specs, autograph=False)

    padded_function = traced(padded, WAVEFORM, LENGTHS)
    examples_function = traced(from_examples, _EXAMPLES)
    signatures = {
        "serving_default": traced(whole, WAVEFORM),
        "padded": padded_function,
        "examples": examples_function,
        "bulk_inference": traced(bulk_inference, _EXAMPLES),
        "probabilities": traced(probabilities, _EXAMPLES),
    }
    if task.target == LABEL:
        signatures["label_ids"] = traced(label_ids, _EXAMPLES)
    # The two halves, for conversion, which must replace the first with plain arithmetic.
    module.features = traced(features_of_one, tf.TensorSpec([None]))
    module.network = traced(network, *(tf.TensorSpec([1, None, n]) for n in (graph.width, 1)))
    tf.saved_model.save(module, folder, signatures)
    _write_warm_up(files.absolute(folder), card.sample_rate)
    stored = {name: spec.dtype.name for name, spec in label_spec.items()}
    dataclasses.replace(card, records=stored).write(files.Storage.of(), files.absolute(folder))


def _write_warm_up(folder: str, rate: int) -> None:
    """TensorFlow Serving replays these, so that its first real request is not slow."""
    waveform = np.zeros((1, rate), np.float32)
    requests: dict[str, dict[str, np.ndarray]] = {
        "serving_default": {"waveform": waveform},
        "padded": {"waveform": waveform, "num_samples": np.array([rate], np.int64)},
    }
    path = files.join(folder, "assets.extra", "tf_serving_warmup_requests")
    with files.Storage.of().create(path) as file:
        for signature, inputs in requests.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            tfrecord.write_record(file, [log.SerializeToString(deterministic=True)])
