"""A Trainer's examples, raw or transformed, as a view that `from_records` can shuffle."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_audio.common import progress
from tfx_audio.common.checks import MIB, counted
from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.data.framing import Framing
from tfx_audio.preprocessing import clips
from tfx_audio.preprocessing.default import FEATURES
from tfx_audio.preprocessing.outputs import LABEL, TEXT, USUAL
from tfx_audio.records import decoder, events, layout, tfrecord
from tfx_audio.records.array_index import ArrayIndex
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.records.summary import format_warning
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import files
from tfx_audio.tasks.task import Task
from tfx_audio.training.origin import Origin
from tfx_audio.training.transform_graph import TransformGraph, is_raw

NUMBER = "example number"
# Frames in a second, assumed for features that have no fixed hop.
_USUAL_FRAME_RATE = 100
# Characters in a second. CTC needs a frame for each, and the default model has this many.
_MOST_CHARACTERS = 25
_MOST_RECORDS, _MOST_BYTES = 64, 4 * MIB


def list_shards(patterns: Sequence[str]) -> list[ShardFile]:
    """A split of ours is listed by its description, and anything else by TensorFlow's glob."""
    storage, found = files.Storage.of(), []
    for pattern in patterns:
        folder = pattern.removesuffix("/*")
        description = files.join(folder.rpartition("/")[0], layout.DESCRIPTION)
        if folder != pattern and tf.io.gfile.exists(description):
            found += shards_in(storage, folder)
        else:
            found += [ShardFile(storage, path) for path in sorted(tf.io.gfile.glob(pattern))]
    return found


def raw_shards(patterns: Sequence[str]) -> list[ShardFile] | None:
    """Lists the shards with the audio of these examples; None if that cannot be found."""
    storage, found = files.Storage.of(), []
    for pattern in patterns:
        artifact, _, split = pattern.removesuffix("/*").rpartition("/")
        if not is_raw(first_record([pattern])):
            source = Origin.read(storage, artifact).examples if pattern.endswith("/*") else ""
            if not (source and tf.io.gfile.exists(files.join(source, split))):
                return None
            pattern = files.join(source, split, "*")
        found += list_shards([pattern])
    return found


def first_record(patterns: Sequence[str]) -> bytes:
    for shard in list_shards(patterns):
        for record in shard.for_tensorflow():
            return bytes(record)
    raise DatasetError(f"There are no examples in {', '.join(patterns)}. Add some clips.")


class Examples:
    """Reads the examples once, to index them and to take their targets from Transform.

    The view's `audio` is a mono waveform, or the stored features. Its targets are text again.

    Args:
        longest: The most seconds in a row. A longer clip is cut into rows, or left out if it must
            stay `whole`.

    Attributes:
        share_unfit: The share of the labelled audio that is left out.
        rate: How many rows of `audio` make a second.
        framing: Which of those each frame of features stands for, if that is known.
    """

    def __init__(
        self,
        patterns: Sequence[str],
        graph: TransformGraph,
        task: Task,
        *,
        longest: float,
        whole: bool,
        scratch: str | None,
    ) -> None:
        self.graph, self.task, self._whole = graph, task, whole
        place, self.is_raw = ", ".join(patterns), is_raw(first_record(patterns))
        self.columns = task.columns
        self.rate, self.framing = graph.sample_rate, graph.framing
        if not self.is_raw:
            self.rate, self.framing = frame_rate(graph), Framing(1, 1)
        self._longest = round(longest * self.rate)
        self._dtype = np.int16 if self.is_raw and graph.pcm16 else np.float32
        index, left_out = ArrayIndex(self._dtype, self.rate, scratch), Warnings()
        unfit = 0
        for seen, (shard, offset, record, array, truth) in enumerate(self._read(patterns)):
            progress.report("Indexing the examples", seen)
            if cause := self._unusable(array, truth):
                left_out.add(cause, cause, _name(record, seen))
                unfit += len(array) * self.task.is_labelled(truth)
            else:
                # As the served model will, so that it learns from what it is later given.
                is_trimmed = self.is_raw and graph.framing and not task.is_timed
                kept = array[: _sounding(array)] if is_trimmed else array
                rows = dict(self._pieces(kept, truth, index.count))
                index.add(shard, offset, record, array, rows)
        self.notes = [
            format_warning(
                vars(each) | {"message": f"{counted(each.count, 'clip')} {each.message}"}
            )
            for each in left_out
        ]
        self.share_unfit = unfit / max(unfit + index.total, 1)
        self.count, self.longest = index.count, index.longest
        self.mean_length = index.total / max(index.count, 1)
        self.view = index.view(files.Storage.of(), place, self._types()) if self.count else None

    def _read(
        self, patterns: Sequence[str]
    ) -> Iterator[tuple[ShardFile, int, bytes, np.ndarray, Row]]:
        parse = self._parser()
        for shard in list_shards(patterns):
            offset = 0
            for batch in _batches(map(bytes, shard)):
                plain = [bytes(decoder.without_flac(memoryview(record))) for record in batch]
                parsed = {name: values.numpy() for name, values in parse(plain).items()}
                for n, record in enumerate(batch):
                    array = self._waveform(plain[n]) if self.is_raw else parsed[FEATURES][n]
                    truth = {name: self._value(name, parsed[name][n]) for name in self.columns}
                    yield shard, offset, record, array, truth
                    offset += len(record) + tfrecord.FRAMING

    def _parser(self) -> Callable[[list[bytes]], dict[str, Any]]:
        """Returns a function from records to their targets, and their features if stored."""
        graph = self.graph

        def parse(records: tf.Tensor) -> dict[str, Any]:
            if self.is_raw:
                found = graph.targets(records, self.columns)
            else:
                found = tf.io.parse_example(
                    records, {n: graph.spec[n] for n in (FEATURES, *self.columns)}
                )
            return {name: clips.lists(values) for name, values in found.items()}

        return tf.function(parse, [tf.TensorSpec([None], tf.string)], autograph=False)

    def _waveform(self, record: bytes) -> np.ndarray:
        row = decoder.decode(memoryview(record), scale=False)
        samples, expected = row[AUDIO], self.graph.sample_rate
        if row.get("sample_rate", expected) != expected:
            raise OptionError(clips.wrong_rate(expected, row["sample_rate"]))
        if samples.ndim == 1 and samples.dtype == self._dtype:
            return samples
        mono = samples.astype(np.float32) / (32768 if samples.dtype == np.int16 else 1)
        mono = mono.mean(axis=1) if mono.ndim > 1 else mono
        return mono if self._dtype == np.float32 else np.rint(mono * 32768).clip(-32768, 32767)

    def _value(self, name: str, values: np.ndarray) -> Any:
        """A label that training never saw becomes empty text."""
        if not self._is_text(name):
            numbers = self._seconds(values) if name in events.FEATURES else values.astype(float)
            return numbers.item() if self._is_single(name) else numbers.tolist()
        labels = self.graph.labels
        texts = [labels[n] if 0 <= n < len(labels) else "" for n in values.tolist()]
        return "".join(texts) if self._is_single(name) else texts

    def _is_single(self, name: str) -> bool:
        spec = self.graph.spec[name]
        return name in (LABEL, TEXT) or (isinstance(spec, tf.io.FixedLenFeature) and not spec.shape)

    def _is_text(self, name: str) -> bool:
        return name == self.task.target and (name in USUAL or bool(self.graph.labels))

    def _seconds(self, times: np.ndarray) -> np.ndarray:
        """Moves the times of events onto stored frames, which stand at a whole number a second."""
        framing, times = self.graph.framing, times.astype(float)
        if self.is_raw or framing is None:
            return times
        samples = times * self.graph.sample_rate - (framing.window - framing.hop) / 2
        return np.maximum(samples / framing.hop / self.rate, 0)

    def _unusable(self, array: np.ndarray, truth: Row) -> str | None:
        if not len(array):
            return "with no audio"
        if not self.task.is_labelled(truth):
            return f"with no known {self.task.target}"
        if self._whole and len(array) > self._longest:
            return f"of over {self._longest / self.rate:g} s, which cannot be cut to fit its text"
        if self.task.target == TEXT and _frames_to_spell(truth[TEXT]) > math.ceil(
            _MOST_CHARACTERS * len(array) / self.rate
        ):
            return f"with more characters than {_MOST_CHARACTERS} a second"
        return None

    def _pieces(
        self, array: np.ndarray, truth: Row, first: int
    ) -> Iterator[tuple[tuple[int, int], Row]]:
        count = -(-len(array) // self._longest)
        edges = [len(array) * n // count for n in range(count + 1)]
        for number, (start, end) in enumerate(itertools.pairwise(edges), first):
            row = truth | {NUMBER: number}
            if count > 1 and events.LABELS in truth:
                row |= events.cut(
                    truth, start / self.rate, end / self.rate, is_last=end == len(array)
                )
            yield (start, end), row

    def _types(self) -> dict[str, Any]:
        types = {NUMBER: pa.int64()}
        for name in self.columns:
            kind = pa.string() if self._is_text(name) else pa.float64()
            types[name] = kind if self._is_single(name) else pa.list_(kind)
        return types


def frame_rate(graph: TransformGraph) -> int:
    """Returns about how many frames of features make a second."""
    return (
        max(1, round(graph.sample_rate / graph.framing.hop)) if graph.framing else _USUAL_FRAME_RATE
    )


def _sounding(samples: np.ndarray) -> int:
    """Counts the samples before any zeros at the end."""
    return (
        len(samples) if samples[-1] else max(1, len(samples) - int((samples[::-1] != 0).argmax()))
    )


def _name(record: bytes, number: int) -> str:
    ids = tf.train.Example.FromString(record).features.feature["id"].bytes_list.value
    return ids[0].decode(errors="replace") if ids else f"record {number}"


def _frames_to_spell(text: str) -> int:
    """A doubled character needs a blank in between."""
    return len(text) + sum(first == second for first, second in itertools.pairwise(text))


def _batches(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + len(record)) > _MOST_BYTES or len(batch) == _MOST_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
