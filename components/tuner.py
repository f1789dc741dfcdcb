"""A module for the stock Tuner: `Tuner(module_file=...)`.

Give the Trainer its `best_hyperparameters` as `hyperparameters`.
"""

from typing import Any

import keras_tuner
from tfx import v1 as tfx

from tfx_audio import training


def tuner_fn(fn_args: Any) -> Any:
    """custom_config holds the number of `trials`, and options for `train`."""
    options = dict(fn_args.custom_config or {})
    trials = options.pop("trials", 6)

    class Search(keras_tuner.RandomSearch):
        def run_trial(self, trial: Any, *arguments: Any, **keywords: Any) -> float:
            model = training.train(fn_args, **options | trial.hyperparameters.values)
            return min(model.history.history["val_loss"])

    space = keras_tuner.HyperParameters()
    space.Float("learning_rate", 0.0003, 0.01, sampling="log")
    space.Choice("batch_size", [16, 32])
    search = Search(max_trials=trials, hyperparameters=space, seed=0, directory=fn_args.working_dir)
    return tfx.components.TunerFnResult(search, {})
