"""Trains a model inside a TFX Trainer."""

import contextlib
import hashlib
import inspect
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.common.version import __version__
from tfx_audio.storage import files
from tfx_audio.tasks import Classify, Recipe, Task, network
from tfx_audio.training.history import History
from tfx_audio.training.monitor import Monitor
from tfx_audio.training.serving import export
from tfx_audio.training.splits import Splits
from tfx_audio.training.validation import Validation
from tfx_audio.training.warm_start import warm_start

_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 150
# A longer pass over the examples is scored, logged and saved in stretches of this many steps.
_LONGEST_EPOCH = 2000
_TUNABLE = ("epochs", "batch_size", "crop_frames", "learning_rate", "balance", "patience", "seed")
_WEIGHT_DECAY = 0.05
_logger = logging.getLogger("tfx_audio")


def build_model(width: int, classes: int) -> keras.Model:
    """Returns the default classifier, whose result does not depend on padding.

    It takes `features` of [batch, frames, width] and a `mask` of [batch, frames, 1] that is 1 on
    real frames and 0 on padding. It gives probabilities of [batch, classes].

    Args:
        width: How many features a frame has.
        classes: How many labels there are.

    Examples:
        >>> model = training.build_model(64, 3)
        >>> model({"features": tf.zeros([2, 32, 64]), "mask": tf.ones([2, 32, 1])}).shape
        TensorShape([2, 3])
    """
    return Classify().build(width, classes)


def run_fn(fn_args: Any) -> None:
    """The default `run_fn` of a Trainer. Its custom_config holds options for `train`.

    Args:
        fn_args: What the Trainer passes.

    Examples:
        >>> examples = components.AudioExampleGen("recordings").outputs["examples"]
        >>> trainer = tfx.components.Trainer(
        ...     examples=examples,
        ...     transform_graph=tfx.dsl.Channel(type=tfx.types.standard_artifacts.TransformGraph),
        ...     run_fn="tfx_audio.training.run_fn",
        ...     custom_config={"epochs": 20},
        ... )
    """
    options = dict(fn_args.custom_config or {})
    # Pipelines compiled by the first release have it, to renew the Trainer's cache.
    options.pop("tfx_audio_version", None)
    train(fn_args, **options)


def train(
    fn_args: Any,
    *,
    task: Task | str | None = None,
    build: Callable[..., keras.Model] | None = None,
    loss: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    augment: Sequence[Any] | None = None,
    balance: float | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    batch_size: int | None = None,
    crop_frames: int | None = None,
    learning_rate: float | None = None,
    memory: int | str = checks.DEFAULT_MEMORY,
    seed: int = 0,
) -> keras.Model:
    """Trains on Transform's `features` and targets, and exports a model that takes a waveform.

    An option that is None has the task's default. The Trainer's `hyperparameters` replace the
    options of the same names, and any others go to `build` as keywords. Its `base_model` gives the
    first weights. Under a Tuner, nothing is exported.

    Args:
        fn_args: What a Trainer passes to its run_fn. The examples may be transformed or raw; only
            raw ones can be augmented as waveforms.
        task: A task, its name, or a file that defines one. By default Transform's output decides.
        build: Makes the model from the features' width and the number of labels.
        loss: A Keras loss, its name, or a function of the targets and the model's output.
        callbacks: Keras callbacks. Their logs have `val_loss`, and the task's metric after `val_`.
        augment: Steps as for `from_records`; [] for none.
        balance: From 0, which draws labels as often as they occur, to 1, which draws them evenly.
        epochs: The most to train for. The Trainer's `train_args.num_steps` overrides it.
        patience: Stops after this many epochs with no lower `val_loss`; by default two fifths of
            them all. The model always ends with the weights of its lowest.
        batch_size: Clips in a step. With transcripts, that is the mean.
        crop_frames: A longer clip gives a random stretch of this length in each epoch.
        learning_rate: The peak of a warm-up and cosine decay.
        memory: The budget for the batches in flight.
        seed: Fixes the weights, the order, the crops and the augmentation.

    Returns:
        The trained Keras model, which takes features and their mask.

    Examples:
        >>> def run_fn(fn_args):
        ...     training.train(fn_args, epochs=20, augment=[features.SpeedChange()])
    """
    given = {name: value for name, value in locals().items() if name in _TUNABLE}
    tuned = dict((fn_args.hyperparameters or {}).get("values", {}))
    options = {name: tuned.pop(name, value) for name, value in given.items()}
    splits = Splits(fn_args, task, options["crop_frames"], memory)
    keras.utils.set_random_seed(options["seed"])
    model, notes = _built(build or splits.task.build, splits, tuned, fn_args.base_model)

    drawing = {name: options[name] for name in ("batch_size", "balance", "seed")}
    batches = splits.training(model, augment=augment, **drawing)
    steps = fn_args.train_steps or _steps(options["epochs"], splits.recipe, len(batches))
    per_epoch = min(len(batches), _LONGEST_EPOCH)
    epochs, loss = math.ceil(steps / per_epoch), _loss_function(loss, splits.task)
    recipe = splits.recipe if build is None or network.is_default(model) else Recipe()
    _compile(model, loss, steps, recipe, options["learning_rate"])
    patience = max(5, epochs * 2 // 5) if options["patience"] is None else options["patience"]
    settings = [options, tuned, steps, [tuple(variable.shape) for variable in model.variables]]
    code = [splits.task, build, loss, *splits.steps(augment)]
    monitor = Monitor(
        Validation(model, splits, loss, fn_args.eval_steps),
        steps=steps,
        steps_per_epoch=per_epoch,
        patience=checks.whole_number("patience", patience),
        logs=fn_args.model_run_dir,
        checkpoint=_checkpoint(fn_args, settings, code) if fn_args.model_run_dir else None,
    )
    if done := monitor.resume(model):
        _logger.warning("Resuming the training after epoch %d", done)
        batches = splits.training(model, augment=augment, start_step=done * per_epoch, **drawing)
    model.fit(
        batches.repeat(),
        initial_epoch=done,
        epochs=epochs,
        steps_per_epoch=per_epoch,
        callbacks=[monitor, *callbacks],
        shuffle=False,
        verbose=0,
    )
    if fn_args.serving_model_dir:
        export(model, splits, fn_args.serving_model_dir)
    if fn_args.model_run_dir:
        History(monitor.epochs, monitor.best + 1, done, splits.notes + notes).write(
            fn_args.model_run_dir
        )
    monitor.forget_checkpoint()
    return model


def _built(
    build: Callable[..., keras.Model], splits: Splits, tuned: Mapping[str, Any], base: str | None
) -> tuple[keras.Model, list[str]]:
    """Returns the model, with a note if its base model could not be used."""
    parameters, labels = inspect.signature(build).parameters, splits.graph.labels
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    # A tuner keeps notes of its own among the values.
    offered = {name: value for name, value in tuned.items() if not name.startswith("tuner/")}
    taken = {name: value for name, value in offered.items() if takes_any or name in parameters}
    if unused := sorted(offered.keys() - taken.keys()):
        raise OptionError(
            f"The hyperparameter {unused[0]!r} is no option of train and no argument of build, so "
            "it would change nothing. Fix its name, or add it to build."
        )
    model = build(splits.graph.width, len(labels), **taken)
    note = base and warm_start(model, labels, base)
    if note:
        _logger.warning(note)
        splits.base_model = None
    return model, [note] if note else []


def _steps(epochs: int | None, recipe: Recipe, per_epoch: int) -> int:
    if epochs is None:
        epochs = min(max(round(recipe.steps / per_epoch), _FEWEST_EPOCHS), _MOST_EPOCHS)
    return checks.whole_number("epochs", epochs) * per_epoch


def _loss_function(given: Any, task: Task) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    if given is None:
        return task.loss
    loss = keras.losses.get(given)
    if "sparse" in getattr(loss, "name", getattr(loss, "__name__", "")):
        return lambda targets, outputs: loss(tf.argmax(targets, -1), outputs)
    return loss


def _compile(model: keras.Model, loss: Any, steps: int, recipe: Recipe, rate: float | None) -> None:
    peak = checks.positive_number("learning_rate", recipe.learning_rate if rate is None else rate)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0 if steps // 20 else peak,
        steps - steps // 20,
        warmup_target=peak,
        warmup_steps=steps // 20,
    )
    optimizer = recipe.optimizer(schedule, weight_decay=_WEIGHT_DECAY)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    # Lengths vary, and XLA would compile again for each.
    model.compile(optimizer, loss, jit_compile=False)


def _checkpoint(fn_args: Any, settings: list[Any], code: list[Any]) -> str:
    """Names a file beside the run's own folder, which only a rerun of the same training finds."""
    names = "train_files", "eval_files", "transform_graph_path", "base_model"
    described = [__version__, *(getattr(fn_args, name) for name in names), *settings]
    for item in code:
        fields = getattr(item, "__dict__", {}).values()
        described += [v for v in fields if isinstance(v, int | float | str | tuple | dict)]
        defined = item if inspect.isroutine(item) else type(item)
        with contextlib.suppress(TypeError, OSError):
            described.append(inspect.getsource(inspect.getmodule(defined) or defined))
    digest = hashlib.sha256(repr(described).encode()).hexdigest()[:16]
    folder = files.absolute(fn_args.model_run_dir).rpartition("/")[0]
    return files.join(folder, f"unfinished-{digest}.npz")
