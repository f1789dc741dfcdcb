"""Random datasets that depend on our seed alone.

TensorFlow's own mix in its global seed, which may differ between workers that must agree.
"""

from typing import Any

import tensorflow as tf

from tfx_audio.data.passes import flat_structure, plain

_NUMBER = tf.TensorSpec([], tf.int64)


class EpochSeed:
    """Gives the same draws for the same tensor."""

    def __init__(self, seed: tf.Tensor) -> None:
        self._seed = seed

    def shuffled(self, dataset: tf.data.Dataset, buffer: int) -> tf.data.Dataset:
        seeds = {"seed": self._seed, "seed2": 1, "reshuffle_each_iteration": False}
        return _shuffled(tf.raw_ops.ShuffleDataset, dataset, buffer, seeds)

    def numbers(self) -> tf.data.Dataset:
        """Returns endless random int64."""
        return _made(tf.raw_ops.RandomDataset, _NUMBER, seed=self._seed, seed2=2)


class PassSeeds:
    """Like `EpochSeed`, but new for each pass, with TensorFlow ops alone."""

    def __init__(self, seed: int) -> None:
        with tf.device("CPU"):
            generator, self._deleter = tf.raw_ops.AnonymousSeedGenerator(
                seed=seed, seed2=1, reshuffle=True
            )
        self._seeds = {"seed": seed, "seed2": 1, "seed_generator": generator}

    def shuffled(self, dataset: tf.data.Dataset, buffer: int) -> tf.data.Dataset:
        return _shuffled(tf.raw_ops.ShuffleDatasetV3, dataset, buffer, self._seeds)

    def numbers(self) -> tf.data.Dataset:
        return _made(
            tf.raw_ops.RandomDatasetV2, _NUMBER, rerandomize_each_iteration=True, **self._seeds
        )

    def kept_by(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """Ends a pipeline with a step whose checkpoint says how many passes there have been.

        The earlier steps cannot: each drops out of the checkpoint once it has run dry.
        """
        last = tf.data.Dataset.zip((dataset, self.numbers())).map(plain(lambda element, _: element))
        # This reference keeps the generator alive.
        last._tfx_audio_seed_generator = self._deleter
        return last


def _shuffled(op: Any, dataset: tf.data.Dataset, buffer: int, seeds: dict[str, Any]) -> Any:
    variant = tf.data.experimental.to_variant(dataset)
    return _made(op, dataset.element_spec, input_dataset=variant, buffer_size=buffer, **seeds)


def _made(op: Any, element_spec: Any, **arguments: Any) -> tf.data.Dataset:
    with tf.device("CPU"):
        variant = op(**arguments, **flat_structure(element_spec))
    return tf.data.experimental.from_variant(variant, element_spec)
