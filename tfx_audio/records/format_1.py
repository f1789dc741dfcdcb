"""All that readers must infer of a format 1 record, which does not state its encodings."""

import math


def audio_encoding(size: int, samples: int) -> str:
    return "pcm16" if size == 2 * samples else "float32"


def is_float16(size: int, shape: tuple[int, ...], itemsize: int) -> bool:
    return size != math.prod(shape) * itemsize
