"""Trains a classifier inside a TFX Trainer."""

import logging
import math
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow_transform as tft

from tfx_audio.common import budget, checks, progress
from tfx_audio.common.errors import OptionError
from tfx_audio.preprocessing import clips, vocabulary
from tfx_audio.preprocessing.default import FEATURES, LABEL
from tfx_audio.tasks import DEFAULT_TASK
from tfx_audio.training import serving
from tfx_audio.training.batches import Examples
from tfx_audio.training.model import build_model

_logger = logging.getLogger("tfx_audio")
_USUAL_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1500, 3, 40


def run_fn(fn_args: Any) -> None:
    """The default `run_fn` of a Trainer. Its custom_config holds options for `train`."""
    options = dict(fn_args.custom_config or {})
    # It is there only to renew the Trainer's cache when the library changes.
    options.pop("tfx_audio_version", None)
    if memory := budget.given().get("memory"):
        options["memory"] = memory
    train(fn_args, **options)


def train(
    fn_args: Any,
    *,
    build: Callable[[int, int], keras.Model] = build_model,
    epochs: int | None = None,
    batch_size: int = 32,
    crop_frames: int = 300,
    learning_rate: float = 0.002,
    memory: int | str = checks.DEFAULT_MEMORY,
    seed: int = 0,
) -> keras.Model:
    """Trains on Transform's `features` and `label`, and exports a model that takes a waveform.

    Args:
        fn_args: What a Trainer passes to its run_fn. The examples may be transformed or raw;
            raw ones are transformed as they are read.
        build: Makes the model, with the arguments and inputs of `build_model`.
        epochs: By default enough for about 1,500 steps, and from 3 to 40. The Trainer's
            `train_args.num_steps`, if set, is used instead.
        batch_size: Clips in a step.
        crop_frames: A longer clip gives a random stretch of this length in each epoch.
        learning_rate: The peak of a warm-up and cosine decay.
        memory: The budget for the shuffle buffer and the batches in flight.
        seed: Fixes the weights, the order and the crops.
    """
    if not fn_args.transform_graph_path:
        raise OptionError("The Trainer has no transform_graph. Give it AudioTransform's.")
    task, transform = DEFAULT_TASK, tft.TFTransformOutput(fn_args.transform_graph_path)
    examples = Examples(fn_args.train_files, transform)
    missing = {FEATURES, LABEL, clips.SAMPLE_RATE, clips.IS_PCM16} - set(examples.first)
    if missing:
        raise OptionError(
            f"Transform's output lacks {', '.join(sorted(missing))}. Return 'features', 'label' "
            "and the entries of preprocessing.audio_format from the preprocessing_fn."
        )
    labels = [label.decode() for label in transform.vocabulary_by_name(vocabulary.LABELS)]
    task.check_labels(labels)

    per_epoch = math.ceil(examples.count() / checks.whole_number("batch_size", batch_size))
    if epochs is None:
        epochs = min(max(round(_USUAL_STEPS / per_epoch), _FEWEST_EPOCHS), _MOST_EPOCHS)
    steps = fn_args.train_steps or checks.whole_number("epochs", epochs) * per_epoch
    keras.utils.set_random_seed(seed)
    model = build(examples.first[FEATURES].shape[-1], len(labels))
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=learning_rate, warmup_steps=steps // 20
    )
    model.compile(keras.optimizers.AdamW(schedule), task.loss, metrics=[task.metric])
    feed: dict[str, Any] = {
        "batch_size": batch_size,
        "crop_frames": checks.whole_number("crop_frames", crop_frames),
        "memory": checks.parse_memory(memory),
        "seed": seed,
    }
    report = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: progress.report("Training", step + 1, steps)
    )
    batches = examples.batches(**feed, training=True)
    model.fit(batches, steps_per_epoch=steps, callbacks=[report], shuffle=False, verbose=0)
    if fn_args.eval_files:
        batches = Examples(fn_args.eval_files, transform).batches(**feed, training=False)
        with warnings.catch_warnings():
            # Keras says this at the end of any dataset whose length it was not told.
            warnings.filterwarnings("ignore", "Your input ran out of data")
            figures = model.evaluate(batches, steps=fn_args.eval_steps, verbose=0, return_dict=True)
        _logger.info("On crops of the evaluation split: %s", figures)
    serving.export(
        model,
        transform,
        fn_args.serving_model_dir,
        task=task,
        labels=labels,
        sample_rate=int(examples.first[clips.SAMPLE_RATE][0]),
        pcm16=bool(examples.first[clips.IS_PCM16][0]),
    )
    return model
