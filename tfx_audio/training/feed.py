"""Batches for a model, from a Trainer's examples."""

import dataclasses
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_audio.common import budget, checks
from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.data import from_records
from tfx_audio.data.batch_transform import FRAMES, Features
from tfx_audio.data.framing import Framing
from tfx_audio.data.passes import plain
from tfx_audio.data.targets import CHARACTERS, TOKENS
from tfx_audio.features.clips import Clips
from tfx_audio.features.steps import Augmentation
from tfx_audio.records import events, views
from tfx_audio.records.decoder import AUDIO
from tfx_audio.storage import files
from tfx_audio.tasks import named
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.network import FEATURES, LENGTH_STEP, model_inputs
from tfx_audio.tasks.task import Task, Truth
from tfx_audio.training.examples import NUMBER, Examples, first_record, frame_rate
from tfx_audio.training.transform_graph import TransformGraph

# The longest row, in seconds: of a clip that is cut into rows, and of one that must stay whole.
_LONGEST_PIECE, _LONGEST_WHOLE = 30, 60
_EVALUATION_BATCH_SECONDS = 60
# What augmenting a batch, and making its features, can take for each byte of it.
_GROWTH = 8
_logger = logging.getLogger("tfx_audio")


class Feed:
    """A Trainer's examples as batches for `model.fit`, read in a global shuffle.

    Raw examples are augmented as waveforms, and then go down the Transform graph. Transformed ones
    are read as they were stored.

    Args:
        fn_args: What a Trainer or a Tuner passes to its function.
        task: A task, its name, or a file that defines one. By default Transform's output decides.
        crop_frames: The length of a training crop, in frames of features; by default the task's.
        memory: The budget for the batches in flight. Two are held even if they exceed it.

    Attributes:
        task, labels: What is to be learnt. A model needs an output for each label.
        width: How many features a frame has.
        notes: What was left out of training, in sentences.
    """

    def __init__(
        self,
        fn_args: Any,
        *,
        task: Task | str | None = None,
        crop_frames: int | None = None,
        memory: int | str = checks.DEFAULT_MEMORY,
    ) -> None:
        if not fn_args.transform_graph_path:
            raise OptionError("The Trainer has no transform_graph. Give it AudioTransform's.")
        self._memory = checks.parse_memory(budget.given().get("memory") or memory)
        graph = TransformGraph(fn_args.transform_graph_path, first_record(fn_args.train_files))
        self._graph, self.labels, self.width = graph, graph.labels, graph.width
        self.task = _task_for(graph, task)
        self.task.check_labels(self.labels)
        self._recipe = self.task.recipe(graph.sample_rate, self.width)
        self._crop_seconds = seconds = self._recipe.crop_seconds
        if crop_frames is not None and seconds is not None:
            self._crop_seconds = checks.whole_number("crop_frames", crop_frames) / frame_rate(graph)
        elif crop_frames is not None:
            raise OptionError(f"{self.task.name} trains on whole clips. Leave out crop_frames.")
        examples = functools.partial(
            Examples,
            graph=graph,
            task=self.task,
            longest=max(_LONGEST_PIECE, self._crop_seconds)
            if self._crop_seconds
            else _LONGEST_WHOLE,
            whole=seconds is None,
            scratch=_scratch_folder(fn_args),
        )
        self._train = examples(fn_args.train_files)
        if not self._train.count:
            raise CorpusError(
                f"There is nothing to train on but {' and '.join(self._train.notes)}. "
                + self.task.advice
            )
        self._eval = examples(fn_args.eval_files) if fn_args.eval_files else None
        self.notes = [f"Left out of training: {note}" for note in self._train.notes]
        for note in self.notes:
            _logger.warning(note)

    def training(
        self,
        model: keras.Model,
        *,
        batch_size: int | None = None,
        augment: Sequence[Any] | None = None,
        balance: float | None = None,
        seed: int = 0,
        start_step: int = 0,
    ) -> tf.data.Dataset:
        """Returns (inputs, targets) batches, with weights too if the targets are for frames.

        Each pass is the next epoch. The options are those of `train`, and the model says how many
        frames its targets need. `start_step` resumes after that many batches.
        """
        examples, recipe = self._train, self._recipe
        size = checks.whole_number(
            "batch_size", recipe.batch_size if batch_size is None else batch_size
        )
        options: dict[str, Any] = {"shuffle": True, "seed": seed, "augment": self._steps(augment)}
        if balance := recipe.balance if balance is None else float(balance):
            options |= {"balance": self.task.target, "balance_power": balance}
        if self._crop_seconds:
            crop = max(1, round(self._crop_seconds * examples.rate))
            how = "by_length" if self.task.is_timed else True
            options |= {"batch_size": size, "crop": crop, "random_crop": how}
            length = size * min(crop, examples.longest)
        else:
            length = max(examples.longest, round(size * examples.mean_length))
            options["batch_seconds"] = length / examples.rate
        batches = functools.partial(
            self._batches, model, examples, examples.view, length, **options
        )
        dataset = batches()
        if start_step:
            epoch, batch = divmod(start_step, len(dataset))
            dataset = batches(start_epoch=epoch, start_batch=batch)
        return dataset.map(plain(lambda *parts: parts[:-2]))

    def evaluation(self, model: keras.Model) -> tf.data.Dataset | None:
        """Returns the evaluation split in the same form, unaugmented; None if it is empty."""
        batches = self._evaluation(model)
        return None if batches is None else batches.map(plain(lambda *parts: parts[:-2]))

    def _evaluation(self, model: keras.Model, seconds: float = np.inf) -> tf.data.Dataset | None:
        """Batches end with their rows' numbers and output frames. `seconds` takes a sample."""
        if not (examples := self._eval) or not (view := examples.view):
            return None
        if (every := int(examples.count * examples.mean_length / examples.rate / seconds) + 1) > 1:
            view = views.Selected(view, (chunk[chunk % every == 0] for chunk in view.chunks()))
        length = max(examples.longest, _EVALUATION_BATCH_SECONDS * examples.rate)
        return self._batches(model, examples, view, length, batch_seconds=length / examples.rate)

    def _scored(self, batch: Any, outputs: tf.Tensor) -> Iterator[tuple[Truth, np.ndarray]]:
        """Pairs each row of an evaluation batch with the model's output for it."""
        assert self._eval and self._eval.view
        *_, numbers, frames = batch
        for number, count, output in zip(
            numbers.numpy(), frames.numpy(), outputs.numpy(), strict=True
        ):
            yield (
                self._eval.view.locate(int(number))[2],
                output[:count] if self.task.is_timed else output,
            )

    def _truths(self) -> Iterator[Truth]:
        view = self._train.view
        assert view
        return (view.locate(number)[2] for number in range(view.count))

    def _card(self, model: keras.Model, *, served: bool) -> ModelCard:
        """Describes the model as it is served, or else as it sees the evaluation split."""
        examples = self._eval or self._train
        rate, framing = examples.rate, examples.framing
        if served:
            rate, framing = self._graph.sample_rate, self._graph.framing
        timed = (
            framing
            and self.task.is_timed
            and dataclasses.replace(framing, group=self._stride(model))
        )
        return ModelCard(rate, self.labels, {}, self.task.name, [], timed or None, self.task.file)

    def _stride(self, model: keras.Model) -> int:
        """Returns how many frames of features make one of the model's output."""
        probe = model_inputs(tf.zeros([1, 4 * LENGTH_STEP, self.width]), [4 * LENGTH_STEP])
        shape = tuple(model(probe, training=False).shape)
        wanted = (
            len(self.labels) + (self.task.target_form == CHARACTERS) if self.labels else shape[-1]
        )
        is_even = len(shape) == 3 and shape[1] in (4, 8, 16, 32, 64)
        if shape[-1] != wanted or not (is_even if self.task.is_timed else len(shape) == 2):
            frames = "frames, " * self.task.is_timed
            even = ", with one frame for every 1, 2, 4, 8 or 16 of its input" * self.task.is_timed
            raise OptionError(
                f"The model gives {list(shape)} for one clip of {4 * LENGTH_STEP} frames. To "
                f"{self.task.name}, it must give [batch, {frames}{wanted}]{even}."
            )
        return 4 * LENGTH_STEP // shape[1] if self.task.is_timed else 1

    def _steps(self, given: Sequence[Any] | None) -> list[Any]:
        listed = self._recipe.augment if given is None else given
        listed = listed if isinstance(listed, list | tuple) else [listed] if listed else []
        steps = Augmentation(listed, self._graph.sample_rate).steps
        usable = [s for s in steps if self._train.is_raw or s.after_features or s.mixes]
        if given is not None and len(usable) < len(steps):
            raise OptionError(
                "augment has a step for waveforms, but the examples are transformed already. Give "
                "the Trainer the raw examples, and Transform materialize=False."
            )
        return usable

    def _batches(
        self, model: keras.Model, examples: Examples, view: Any, length: int, **options: Any
    ) -> tf.data.Dataset:
        task, stride = self.task, self._stride(model)
        if task.target == events.LABELS and task.target_form == "frames":
            assert examples.framing
            options["label_hop"] = examples.framing.hop * stride
        if self.labels:
            options["classes"] = self.labels
        features = _GraphFeatures(self._graph if examples.is_raw else None, examples.framing)
        batch_bytes = 4 * length * (1 if examples.is_raw else self.width)
        batches = from_records(
            view,
            columns=[AUDIO, NUMBER],
            label=task.target,
            target=task.target_form,
            features=features,
            lengths=True,
            memory=max(self._memory, 3 * _GROWTH * batch_bytes),
            **options,
        )

        def finished(inputs: dict[str, tf.Tensor], targets: Any) -> tuple[Any, ...]:
            given, frames = (
                model_inputs(inputs[FEATURES], inputs[FRAMES]),
                -(-inputs[FRAMES] // stride),
            )
            if task.target_form == CHARACTERS:
                targets = tf.concat([tf.cast(frames, tf.int32)[:, None], targets[TOKENS]], 1)
            elif "label_hop" in options:
                width = tf.shape(given[FEATURES])[1] // stride
                targets = tf.pad(targets, [[0, 0], [0, LENGTH_STEP], [0, 0]])[:, :width]
                return (
                    given,
                    targets,
                    tf.sequence_mask(frames, width, tf.float32),
                    inputs[NUMBER],
                    frames,
                )
            elif targets.shape.rank == 1 and targets.dtype.is_floating:
                # As Keras would for its loss, so that the evaluation's loss sees the same.
                targets = targets[:, None]
            return given, targets, inputs[NUMBER], frames

        return batches.map(plain(finished))


class _GraphFeatures(Features):
    """Features from the Transform graph, or with no graph, those that were stored."""

    def __init__(self, graph: TransformGraph | None, framing: Framing | None) -> None:
        super().__init__(tf.identity, None, [])
        self._graph, self.framing, self.counts_frames = graph, framing, True
        self.growth = 2

    def __call__(self, clips: Clips) -> Clips:
        if not self._graph:
            return clips
        features = self._graph.features(clips.values, clips.lengths)
        return clips._replace(values=features.to_tensor(), lengths=features.row_lengths())


def _task_for(graph: TransformGraph, given: Task | str | None) -> Task:
    task = named.resolve(given) if given else next(iter(named.fitting(graph.spec)), None)
    if task is None or task.target not in graph.spec:
        raise OptionError(
            f"Transform's output lacks {task.target if task else 'label'}. Return the entries of "
            "preprocessing.targets from the preprocessing_fn, for records that have it."
        )
    if task.is_timed and not graph.framing:
        raise OptionError(
            f"To {task.name}, the features need a frame for every so many samples. Make them with "
            "preprocessing.log_mel, or with another fixed window and hop."
        )
    return task


def _scratch_folder(fn_args: Any) -> str | None:
    """Returns a place on the pipeline's own disk, since the temporary folder may be in memory."""
    folder = fn_args.model_run_dir or fn_args.working_dir
    if not folder or files.is_remote(folder):
        return None
    os.makedirs(folder, exist_ok=True)
    return str(folder)
