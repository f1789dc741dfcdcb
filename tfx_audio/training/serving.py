"""Exports a SavedModel that holds the Transform graph, so serving computes what training did."""

import dataclasses
import itertools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import xxhash
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tfx_audio.features.clips import with_rank
from tfx_audio.preprocessing import clips
from tfx_audio.preprocessing.outputs import LABEL
from tfx_audio.records import tfrecord
from tfx_audio.storage import files
from tfx_audio.tasks.network import FEATURES, MASK, model_inputs
from tfx_audio.training.origin import Origin
from tfx_audio.training.splits import Splits
from tfx_audio.training.transform_graph import LENGTHS, WAVEFORM
from tfx_audio.training.validation import calibrated_card

_EXAMPLES = tf.TensorSpec([None], tf.string, "examples")

Outputs = dict[str, tf.Tensor]


def export(model: keras.Model, splits: Splits, folder: str) -> None:
    """docs/components.md describes the signatures."""
    task, graph, card = splits.task, splits.graph, calibrated_card(model, splits)
    # Features with no fixed hop may need clips of one length.
    card = dataclasses.replace(card, pcm16=graph.pcm16, trims_silence=bool(graph.framing))
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.transform = graph.layer
    raw_spec, label_spec = graph.raw_spec, graph.audio_spec
    if task.target == LABEL:
        label_spec = label_spec | {LABEL: raw_spec[LABEL]} if LABEL in raw_spec else raw_spec

    def of_features(features: tf.RaggedTensor, heard: tf.Tensor, given: tf.Tensor) -> Outputs:
        """`given` counts each clip's samples, and `heard` those before any zeros at its end."""
        frames = features.row_lengths()
        outputs = model(model_inputs(features.to_tensor(), frames), training=False)
        if task.activation:
            outputs *= with_rank(tf.cast(heard > 0, outputs.dtype), outputs.shape.rank)
        found = {"probabilities": outputs}
        if card.framing:
            inside = tf.sequence_mask(-(-frames // card.framing.group), dtype=outputs.dtype)
            outputs = outputs[:, : tf.shape(inside)[1]] * inside[..., None]
            found["num_frames"] = frames = card.framing.count(given)
            missing = tf.cast(tf.reduce_max(frames), tf.int32) - tf.shape(outputs)[1]
            outputs = tf.pad(outputs, [[0, 0], [0, tf.maximum(missing, 0)], [0, 0]])
            found["probabilities"] = outputs
        return found | task.served(outputs, frames, card)

    def kept(heard: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.maximum(heard, 1), given) if card.trims_silence else given

    def padded(waveform: tf.Tensor, num_samples: tf.Tensor) -> Outputs:
        heard = graph.sounding(waveform, num_samples)
        return of_features(graph.features(waveform, kept(heard, num_samples)), heard, num_samples)

    def whole(waveform: tf.Tensor) -> Outputs:
        shape = tf.shape(waveform, tf.int64)
        return padded_function(waveform, tf.fill(shape[:1], shape[1]))

    def from_examples(examples: tf.Tensor) -> Outputs:
        parsed = tf.io.parse_example(examples, graph.audio_spec)
        if not card.trims_silence:
            ones = tf.ones_like(examples, tf.int64)
            return of_features(graph.features_of_records(parsed), ones, ones)
        waveforms = clips.decode(parsed, sample_rate=graph.sample_rate)
        given = waveforms.row_lengths()
        heard = graph.sounding(waveforms.to_tensor(), given)
        shortened = graph.shortened(parsed, kept(heard, given), given)
        return of_features(graph.features_of_records(shortened), heard, given)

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
    storage, folder = files.Storage.of(), files.absolute(folder)
    _remove_paths(files.join(folder, "saved_model.pb"))
    _write_warm_up(folder, card.sample_rate)
    stored = {name: spec.dtype.name for name, spec in label_spec.items()}
    dataclasses.replace(card, records=stored, heard=splits.write_heard(folder)).write(
        storage, folder
    )
    artifact, _, name = folder.rpartition("/")
    if task.file and name == "Format-Serving":
        Origin(task_file=task.file).write(storage, artifact)


def _remove_paths(path: str) -> None:
    """TensorFlow names a lookup table for the file that it was first read from."""
    storage = files.Storage.of()
    with storage.open(path) as file:
        saved = saved_model_pb2.SavedModel.FromString(file.read())
    for graph in (meta.graph_def for meta in saved.meta_graphs):
        for node in itertools.chain(graph.node, *(f.node_def for f in graph.library.function)):
            if node.op.endswith("TableV2") and b"/" in (name := node.attr["shared_name"].s):
                node.attr["shared_name"].s = b"table_" + xxhash.xxh3_128_hexdigest(name).encode()
    with storage.create(path) as file:
        file.write(saved.SerializeToString(deterministic=True))


def _write_warm_up(folder: str, rate: int) -> None:
    """TensorFlow Serving replays these, so that its first real request is not slow."""
    waveform = np.full((1, rate), 0.01, np.float32)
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
