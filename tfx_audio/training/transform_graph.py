"""Transform's graph, as the one way from a waveform to features in training and in serving."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tfx_audio.common.errors import OptionError
from tfx_audio.data.framing import Framing
from tfx_audio.decoding.conform import LOUDEST_FLOAT
from tfx_audio.features import pcm
from tfx_audio.preprocessing import clips, vocabulary
from tfx_audio.preprocessing.default import FEATURES
from tfx_audio.records.decoder import AUDIO, DTYPE, SHAPE

WAVEFORM = tf.TensorSpec([None, None], tf.float32, "waveform")
LENGTHS = tf.TensorSpec([None], tf.int64, "num_samples")
_AUDIO_FEATURES = (AUDIO, "num_samples", "channels", "sample_rate", AUDIO + SHAPE, AUDIO + DTYPE)


def is_raw(record: bytes) -> bool:
    """Says whether a record holds audio, and is not one that Transform wrote."""
    stored = tf.train.Example.FromString(record).features.feature
    return AUDIO in stored and not any(name.startswith(FEATURES) for name in stored)


class TransformGraph:
    """A finished graph, with what its output for a `first` record, raw or transformed, says.

    Attributes:
        layer: A Keras 2 object, so it is called beside a model and never inside one.
        audio_spec: Only what the features need, so that a later span may have other columns.
        pcm16: Whether training's audio was rounded to 16 bits.
    """

    def __init__(self, folder: str, first: bytes) -> None:
        output = tft.TFTransformOutput(folder)
        self.layer = output.transform_features_layer()
        self.raw_spec, self.spec = output.raw_feature_spec(), output.transformed_feature_spec()
        self.audio_spec = {n: self.raw_spec[n] for n in _AUDIO_FEATURES if n in self.raw_spec}
        self.labels = vocabulary.read_labels(output)
        if missing := {FEATURES, clips.SAMPLE_RATE, clips.IS_PCM16} - set(self.spec):
            raise OptionError(
                f"Transform's output lacks {', '.join(sorted(missing))}. Return 'features', and "
                "the entries of preprocessing.audio_format and preprocessing.targets, from the "
                "preprocessing_fn."
            )
        if is_raw(first):
            try:
                example = self.layer(tf.io.parse_example([first], self.audio_spec))
            except tf.errors.InvalidArgumentError as error:
                clips.raise_if_refusal(error)
                raise
        else:
            example = tf.io.parse_example([first], self.spec)
        self.width = int(example[FEATURES].shape[-1])
        self.sample_rate = int(example[clips.SAMPLE_RATE][0])
        self.pcm16 = bool(example[clips.IS_PCM16][0])

    def features_of_records(self, parsed: Mapping[str, Any]) -> tf.RaggedTensor:
        return self.layer(dict(parsed))[FEATURES]

    def features(self, waveform: tf.Tensor, num_samples: tf.Tensor) -> tf.RaggedTensor:
        """Stores a padded batch as training's audio was, rounding included, and transforms it."""
        return self.features_of_records(self._stored(waveform, num_samples))

    def sounding(self, waveform: tf.Tensor, num_samples: tf.Tensor) -> tf.Tensor:
        """Counts each clip's samples before any zeros at its end. Refuses another scale."""
        ends = tf.range(1, tf.shape(waveform, tf.int64)[1] + 1)
        levels = tf.where(ends <= num_samples[:, None], tf.abs(waveform), 0)
        counts = tf.reduce_max(tf.where(levels > 0.5 / 32768 * self.pcm16, ends, 0), 1)
        message = "The waveform is far over full scale. Give floats from -1 to 1."
        is_scaled = tf.reduce_all(levels <= (LOUDEST_FLOAT if self.pcm16 else np.inf))
        with tf.control_dependencies([tf.Assert(is_scaled, [message])]):
            return tf.maximum(counts, 0)

    def shortened(
        self, parsed: Mapping[str, Any], counts: tf.Tensor, of: tf.Tensor
    ) -> dict[str, Any]:
        """Keeps the first `counts` samples of parsed records, which have `of` samples."""
        audio = clips.column(parsed[AUDIO])
        sizes = tf.cast(tf.strings.length(audio), tf.int64) // tf.maximum(of, 1) * counts
        new = {AUDIO: tf.strings.substr(audio, 0 * sizes, sizes), "num_samples": counts}
        new[AUDIO + SHAPE] = counts
        return {n: _shaped(new[n], self.raw_spec[n]) if n in new else v for n, v in parsed.items()}

    def targets(self, records: tf.Tensor, names: Sequence[str]) -> dict[str, Any]:
        """Returns some outputs for raw records, with no work on their audio if they need none."""
        own = {name: self.raw_spec[name] for name in names if name in self.raw_spec}

        def given_only_those(records: tf.Tensor) -> dict[str, Any]:
            return dict(self.layer(tf.io.parse_example(records, own)))

        spec = tf.TensorSpec([None], tf.string)
        traced = own and tf.function(given_only_those, autograph=False).get_concrete_function(spec)
        if traced and traced.structured_outputs.keys() >= {*names}:
            # The whole graph runs whatever it is given, so each record gets one sample of silence.
            ones = tf.ones_like(records, tf.int64)
            silence = self._stored(tf.zeros([tf.size(records), 1]), ones)
            found = self.layer(silence | tf.io.parse_example(records, own))
        else:
            found = self.layer(tf.io.parse_example(records, self.raw_spec))
        return {name: found[name] for name in names}

    def _stored(self, waveform: tf.Tensor, num_samples: tf.Tensor) -> dict[str, Any]:
        audio = tf.map_fn(
            lambda clip: pcm.encode(clip[0][: clip[1]], pcm16=self.pcm16),
            (waveform, num_samples),
            fn_output_signature=tf.string,
            parallel_iterations=1,
        )
        ones = tf.ones_like(num_samples)
        record = {
            AUDIO: audio,
            "num_samples": num_samples,
            "channels": ones,
            "sample_rate": ones * self.sample_rate,
            AUDIO + SHAPE: num_samples,
            AUDIO + DTYPE: tf.fill(tf.shape(ones), "int16" if self.pcm16 else "float32"),
        }
        return {name: _shaped(record[name], spec) for name, spec in self.audio_spec.items()}

    @functools.cached_property
    def framing(self) -> Framing | None:
        counted = tf.function(
            lambda waveform, lengths: self.features(waveform, lengths).row_lengths()[0],
            [WAVEFORM, LENGTHS],
            autograph=False,
        )

        def count(samples: int) -> int:
            return int(counted(tf.fill([1, samples], 0.01), [samples]))

        return Framing.measured(count, self.sample_rate)


def _shaped(values: tf.Tensor, spec: Any) -> Any:
    """Gives one value per record the form that the schema gives that feature."""
    if isinstance(spec, tf.io.FixedLenFeature):
        return tf.reshape(values, [-1, *spec.shape])
    ragged = tf.RaggedTensor.from_tensor(values[:, None])
    return ragged if isinstance(spec, tf.io.RaggedFeature) else ragged.to_sparse()
