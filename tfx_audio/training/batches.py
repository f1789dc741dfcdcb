"""Turns examples into batches of a model's inputs and a task's targets."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfx_audio.common.errors import OptionError
from tfx_audio.data import from_records, targets
from tfx_audio.data.feature_option import Features
from tfx_audio.data.passes import plain
from tfx_audio.features.clips import Clips
from tfx_audio.records.batching.read_spec import FRAMES
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.views import View
from tfx_audio.tasks.network import FEATURES, LENGTH_STEP, model_inputs
from tfx_audio.tasks.task import Task
from tfx_audio.training.examples import NUMBER, Examples
from tfx_audio.training.transform_graph import TransformGraph

# What augmenting a batch, and making its features, can take for each byte of it.
_GROWTH = 8
_PROBE_FRAMES = 4 * LENGTH_STEP


class Batch(NamedTuple):
    """`for_keras` is inputs and targets, and weights if the targets are for frames.

    `numbers` are the rows' places among their examples, and `frames` the lengths of their outputs.
    """

    for_keras: tuple[Any, ...]
    numbers: tf.Tensor
    frames: tf.Tensor


def stride_of(model: keras.Model, task: Task, graph: TransformGraph) -> int:
    """Checks the model's output, and returns how many frames of features make one of its own."""
    # Large values, which drive an output that is not squashed out of the range of probabilities.
    probe = 30 * tf.random.stateless_normal([4, _PROBE_FRAMES, graph.width], [0, 0])
    outputs = model(
        model_inputs(tf.concat([probe, -probe], 0), [_PROBE_FRAMES] * 8), training=False
    )
    shape = (1, *outputs.shape[1:])
    has_blank = task.target_form == targets.CHARACTERS
    wanted = len(graph.labels) + has_blank if graph.labels else shape[-1]
    is_even = len(shape) == 3 and shape[1] in (4, 8, 16, 32, 64)
    if shape[-1] != wanted or not (is_even if task.is_timed else len(shape) == 2):
        frames = "frames, " * task.is_timed
        even = ", with one frame for every 1, 2, 4, 8 or 16 of its input" * task.is_timed
        raise OptionError(
            f"The model gives {list(shape)} for one clip of {_PROBE_FRAMES} frames. To "
            f"{task.name}, it must give [batch, {frames}{wanted}]{even}."
        )
    if task.activation and tf.reduce_any((outputs < 0) | (outputs > 1.001)):
        raise OptionError(
            f"The model gives values outside 0 to 1, such as logits. To {task.name}, it must give "
            f"probabilities. End it with a {task.activation}, and take from_logits out of its loss."
        )
    return _PROBE_FRAMES // shape[1] if task.is_timed else 1


def batches_of(
    examples: Examples, view: View, stride: int, *, length: int, memory: int, **options: Any
) -> tf.data.Dataset:
    """Returns a `Batch` at a time of some of the examples, with these options of `from_records`.

    `length` is the most samples, or stored frames, in one. The budget grows to hold two, since the
    size of a batch changes the model and the budget must not.
    """
    task, graph = examples.task, examples.graph
    if task.target_form == targets.FRAMES:
        assert examples.framing
        options["label_hop"] = examples.framing.hop * stride
    batch_bytes = 4 * length * (1 if examples.is_raw else graph.width)
    read = from_records(
        view,  # type: ignore[arg-type]
        columns=[AUDIO, NUMBER],
        label=task.target,
        target=task.target_form,
        classes=graph.labels or None,
        features=_GraphFeatures(examples),
        lengths=True,
        memory=max(memory, 3 * _GROWTH * batch_bytes),
        **options,
    )

    def finished(inputs: dict[str, tf.Tensor], truth: Any) -> Batch:
        given = model_inputs(inputs[FEATURES], inputs[FRAMES])
        frames, weights = -(-inputs[FRAMES] // stride), []
        if task.target_form == targets.CHARACTERS:
            truth = tf.concat([tf.cast(frames, tf.int32)[:, None], truth[targets.TOKENS]], 1)
        elif task.target_form == targets.FRAMES:
            width = tf.shape(given[FEATURES])[1] // stride
            truth = tf.pad(truth, [[0, 0], [0, LENGTH_STEP], [0, 0]])[:, :width]
            weights.append(tf.sequence_mask(frames, width, tf.float32))
        elif truth.shape.rank == 1 and truth.dtype.is_floating:
            # As Keras would for its loss, so that the evaluation's loss sees the same.
            truth = truth[:, None]
        return Batch((given, truth, *weights), inputs[NUMBER], frames)

    return read.map(plain(finished))


def for_keras(batches: tf.data.Dataset) -> tf.data.Dataset:
    return batches.map(plain(lambda batch: batch.for_keras))


class _GraphFeatures(Features):
    """Features from the Transform graph, or those that were stored."""

    def __init__(self, examples: Examples) -> None:
        super().__init__(tf.identity, None, [])
        self._graph = examples.graph if examples.is_raw else None
        self.framing, self.counts_frames = examples.framing, True

    def __call__(self, clips: Clips) -> Clips:
        if not self._graph:
            return clips
        features = self._graph.features(clips.values, clips.lengths)
        return clips._replace(values=features.to_tensor(), lengths=features.row_lengths())
