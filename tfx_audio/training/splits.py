"""A Trainer's two splits, with the task and the graph that they are read for."""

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
from tfx_audio.features.steps import Augmentation, Step
from tfx_audio.records import views
from tfx_audio.storage import files
from tfx_audio.tasks import heard, named
from tfx_audio.tasks.model_card import Heard, ModelCard
from tfx_audio.tasks.task import Task, Truth
from tfx_audio.training.batches import Batch, batches_of, for_keras, stride_of
from tfx_audio.training.examples import Examples, first_record, frame_rate, raw_shards
from tfx_audio.training.transform_graph import TransformGraph

# The longest row, in seconds: of a clip that is cut into rows, and of one that must stay whole.
_LONGEST_PIECE, _LONGEST_WHOLE = 30, 60
_EVALUATION_BATCH_SECONDS = 60
MOST_LEFT_OUT = 1 / 20
CUT_TRANSCRIPTS = (
    "Give each sentence a row with its own start, end and text, or remove those clips."
)
_logger = logging.getLogger("tfx_audio")


class Splits:
    """`Feed` wraps this, and describes the arguments. `notes` says what was left out."""

    def __init__(
        self, fn_args: Any, task: Task | str | None, crop_frames: int | None, memory: int | str
    ) -> None:
        if not fn_args.transform_graph_path:
            raise OptionError("The Trainer has no transform_graph. Give it AudioTransform's.")
        self._memory = checks.parse_memory(budget.given().get("memory") or memory)
        self.graph = TransformGraph(fn_args.transform_graph_path, first_record(fn_args.train_files))
        self.task = _task_for(self.graph, task)
        self.task.check_labels(self.graph.labels)
        self.recipe = self.task.recipe(self.graph.sample_rate, self.graph.width)
        seconds = self.recipe.crop_seconds
        if crop_frames is not None and seconds is None:
            raise OptionError(f"{self.task.name} trains on whole clips. Leave out crop_frames.")
        if crop_frames is not None:
            seconds = checks.whole_number("crop_frames", crop_frames) / frame_rate(self.graph)
        self._crop_seconds = seconds
        self.base_model: str | None = fn_args.base_model
        examples = functools.partial(
            Examples,
            graph=self.graph,
            task=self.task,
            longest=max(_LONGEST_PIECE, seconds) if seconds else _LONGEST_WHOLE,
            whole=not seconds,
            scratch=_scratch_folder(fn_args),
        )
        self._train = examples(fn_args.train_files)
        if not self._train.view:
            left = " and ".join(self._train.notes)
            raise CorpusError(f"There is nothing to train on but {left}. {self.task.advice}")
        if self._train.share_unfit > MOST_LEFT_OUT:
            raise CorpusError(
                f"{self._train.share_unfit:.0%} of the training audio would be left out: "
                f"{'; '.join(self._train.notes)}. {CUT_TRANSCRIPTS}"
            )
        self._view, self._fn_args = self._train.view, fn_args
        self._eval = examples(fn_args.eval_files) if fn_args.eval_files else None
        self.notes = [f"Left out of training: {note}" for note in self._train.notes]
        for note in self.notes:
            _logger.warning(note)

    def training(
        self,
        model: keras.Model,
        *,
        batch_size: int | None,
        augment: Sequence[Any] | None,
        balance: float | None,
        seed: int,
        start_step: int = 0,
    ) -> tf.data.Dataset:
        """Returns tuples for Keras. `start_step` resumes after that many batches."""
        examples = self._train
        size = self.recipe.batch_size if batch_size is None else batch_size
        checks.whole_number("batch_size", size)
        options: dict[str, Any] = {"shuffle": True, "seed": seed, "augment": self.steps(augment)}
        if balance := self.recipe.balance if balance is None else float(balance):
            options |= {"balance": self.task.target, "balance_power": balance}
        if self._crop_seconds:
            crop = max(1, round(self._crop_seconds * examples.rate))
            how = "by_length" if self.task.is_timed else True
            options |= {"batch_size": size, "crop": crop, "random_crop": how}
            length = size * min(crop, examples.longest)
        else:
            length = max(examples.longest, round(size * examples.mean_length))
            options["batch_seconds"] = length / examples.rate
        options |= {"length": length, "memory": self._memory}
        stride = stride_of(model, self.task, self.graph)
        batches = batches_of(examples, self._view, stride, **options)
        if start_step:
            options["start_epoch"], options["start_batch"] = divmod(start_step, len(batches))
            batches = batches_of(examples, self._view, stride, **options)
        return for_keras(batches)

    def evaluation(self, model: keras.Model, seconds: float = np.inf) -> tf.data.Dataset | None:
        """Returns a `Batch` at a time, of an even sample of at most about `seconds`."""
        if not (examples := self._eval) or not (view := examples.view):
            return None
        if (every := int(examples.count * examples.mean_length / examples.rate / seconds) + 1) > 1:
            view = views.Selected(view, (chunk[chunk % every == 0] for chunk in view.chunks()))
        length = max(examples.longest, _EVALUATION_BATCH_SECONDS * examples.rate)
        sizes: dict[str, Any] = {
            "length": length,
            "memory": self._memory,
            "batch_seconds": length / examples.rate,
        }
        return batches_of(examples, view, stride_of(model, self.task, self.graph), **sizes)

    def scored(self, batch: Batch, outputs: tf.Tensor) -> Iterator[tuple[Truth, np.ndarray]]:
        """Pairs the truth of each row of an evaluation batch with the model's output for it."""
        assert self._eval and self._eval.view
        rows = zip(batch.numbers.numpy(), batch.frames.numpy(), outputs.numpy(), strict=True)
        for number, frames, output in rows:
            truth = self._eval.view.locate(int(number))[2]
            yield truth, output[:frames] if self.task.is_timed else output

    def training_truths(self) -> Iterator[Truth]:
        return (self._view.locate(number)[2] for number in range(self._view.count))

    def card(self, model: keras.Model, *, served: bool) -> ModelCard:
        """Describes the model as it is served, or else as it sees the evaluation split."""
        task, examples = self.task, self._eval or self._train
        rate, framing = examples.rate, examples.framing
        if served:
            rate, framing = self.graph.sample_rate, self.graph.framing
        card = ModelCard(
            rate, self.graph.labels, {}, task.name, task_file=os.path.basename(task.file)
        )
        if not (framing and task.is_timed):
            return card
        framing = dataclasses.replace(framing, group=stride_of(model, task, self.graph))
        return dataclasses.replace(card, framing=framing)

    def write_heard(self, folder: str) -> Heard | None:
        """Lists in a model's folder the clips that it has heard, if their audio can be found."""
        trained = raw_shards(self._fn_args.train_files)
        tuned = raw_shards(self._fn_args.eval_files) if self._eval else []
        if trained is None or tuned is None:
            return None
        shards = {heard.TRAINED: trained, heard.TUNED: tuned}
        base = self.base_model and files.absolute(self.base_model)
        return heard.write(files.Storage.of(), folder, shards, base, self._memory)

    def steps(self, given: Sequence[Any] | None) -> list[Step]:
        """Returns the given steps of augmentation, or those of the task's that can be applied."""
        listed = self.recipe.augment if given is None else given
        listed = listed if isinstance(listed, list | tuple) else [listed] if listed else []
        steps = Augmentation(listed, self.graph.sample_rate).steps
        usable = [s for s in steps if self._train.is_raw or s.after_features or s.mixes]
        if given is not None and len(usable) < len(steps):
            raise OptionError(
                "augment has a step for waveforms, but the examples are transformed already. Give "
                "the Trainer the raw examples, and Transform materialize=False."
            )
        return usable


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
