"""The encoder of a Whisper checkpoint, frozen, in TensorFlow ops."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_audio.features.piecewise import concatenated
from tfx_audio.features.whisper_checkpoint import SAMPLE_RATE, Checkpoint
from tfx_audio.native import mel

_WINDOW, _MEL_HOP = 400, 160
# Samples from one encoded frame to the next.
HOP = 2 * _MEL_HOP
# Attention sees a whole stretch, so a long clip is encoded on a fixed grid: cores of 12.8 s, each
# with 1.6 s on either side. A frame then has the same value in any piece that starts on the grid.
CORE, _MARGIN = 640 * HOP, 80 * HOP
_RANGE_IN_BELS = 8.0


class Encoder(tf.Module):
    """Turns 16 kHz samples into the states after some of the encoder's layers.

    Args:
        checkpoint: Only the layers that are needed are read from it.
        depths: Where to take states, as shares of the depth: 0 is before the first layer, and 1
            after the last.
        pool: How many frames of 20 ms to average into one.
    """

    def __init__(self, checkpoint: Checkpoint, depths: Sequence[float], pool: int) -> None:
        super().__init__()
        self._taps = tuple(sorted({round(depth * checkpoint.layers) for depth in depths}))
        self._heads, self._pool = checkpoint.heads, pool
        self.width = checkpoint.width * len(self._taps)
        self._mels, self.hop = checkpoint.mels, HOP * pool
        with tf.device("CPU"):
            self._weights = {
                name: tf.Variable(value.T if name.endswith("weight") else value, trainable=False)
                for name, value in checkpoint.weights(self._taps[-1])
            }
        self.encode = tf.function(self._encode, [tf.TensorSpec([None])], autograph=False)

    def states(self, samples: tf.Tensor) -> list[tf.Tensor]:
        """Returns [frames, width] at each depth, for a whole number of hops and at most 30 s."""
        hidden = self._log_mel(samples)[None]
        for name, stride in (("conv1", 1), ("conv2", 2)):
            padded = tf.pad(hidden, [[0, 0], [1, 1], [0, 0]])
            hidden = tf.nn.conv1d(padded, self._weights[f"{name}.weight"], stride, "VALID")
            hidden = tf.nn.gelu(hidden + self._weights[f"{name}.bias"])
        hidden = hidden[0] + self._weights["positions"][: tf.shape(hidden)[1]]
        found = [hidden]
        for layer in range(self._taps[-1]):
            found.append(self._layer(found[-1], f"layers.{layer}."))
        return [found[tap] for tap in self._taps]

    def _encode(self, samples: tf.Tensor) -> tf.Tensor:
        """Returns [frames, width] for a clip of any length, each state scaled to unit variance."""
        length = -(-tf.maximum(tf.size(samples), 1) // self.hop) * self.hop
        samples = tf.pad(samples, [[0, length - tf.size(samples)]])

        def core(number: tf.Tensor) -> tf.Tensor:
            start = number * CORE
            before = tf.minimum(start, _MARGIN)
            states = self.states(samples[start - before : start + CORE + _MARGIN])
            joined = tf.concat([_standardised(state) for state in states], 1)
            kept = joined[before // HOP :][: CORE // HOP]
            return tf.reduce_mean(tf.reshape(kept, [-1, self._pool, self.width]), 1)

        return concatenated(core, -(-length // CORE), [self.width])

    def _log_mel(self, samples: tf.Tensor) -> tf.Tensor:
        half = _WINDOW // 2
        padded = tf.pad(tf.pad(samples, [[0, half]]), [[half, 0]], "REFLECT")
        frames = tf.signal.frame(padded, _WINDOW, _MEL_HOP)[:-1]
        spectra = tf.signal.rfft(frames * np.hanning(_WINDOW + 1)[:-1].astype(np.float32))
        power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
        bands = power @ mel.filter_bank(SAMPLE_RATE, _WINDOW, self._mels, 0, SAMPLE_RATE / 2)
        bels = tf.math.log(tf.maximum(bands, 1e-10)) / math.log(10)
        return (tf.maximum(bels, tf.reduce_max(bels) - _RANGE_IN_BELS) + 4) / 4

    def _layer(self, hidden: tf.Tensor, prefix: str) -> tf.Tensor:
        def affine(values: tf.Tensor, name: str) -> tf.Tensor:
            weight = self._weights[f"{prefix}{name}.weight"]
            product = values @ weight if weight.shape.rank == 2 else _standardised(values) * weight
            bias = self._weights.get(f"{prefix}{name}.bias")
            return product if bias is None else tf.nn.bias_add(product, bias)

        normed, size = affine(hidden, "self_attn_layer_norm"), hidden.shape[1] // self._heads
        query, key, value = (
            tf.transpose(
                tf.reshape(affine(normed, f"self_attn.{part}_proj"), [-1, self._heads, size]),
                [1, 0, 2],
            )
            for part in "qkv"
        )
        attended = tf.nn.softmax(tf.matmul(query * size**-0.5, key, transpose_b=True)) @ value
        joined = tf.reshape(tf.transpose(attended, [1, 0, 2]), [-1, self._heads * size])
        hidden += affine(joined, "self_attn.out_proj")
        return hidden + affine(tf.nn.gelu(affine(affine(hidden, "final_layer_norm"), "fc1")), "fc2")


def _standardised(values: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(values, [1], keepdims=True)
    return (values - mean) * tf.math.rsqrt(variance + 1e-5)
