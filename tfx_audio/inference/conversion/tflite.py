"""Converts to LiteRT's built-in ops, and runs the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import import_extra
from tfx_audio.inference.conversion.arithmetic import PROBABILITIES

_runtime = import_extra("ai_edge_litert.interpreter", extra="tflite", needed_for="--format tflite")


def converted(function: Any, graph: Any, *, int8: bool) -> bytes:
    """`graph` holds the function's weights."""
    concrete = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], graph)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] * int8
    return converter.convert()


def runner(content: bytes) -> Callable[[np.ndarray], np.ndarray]:
    call = _runtime.Interpreter(model_content=content).get_signature_runner()
    return lambda waveform: call(waveform=waveform)[PROBABILITIES]
