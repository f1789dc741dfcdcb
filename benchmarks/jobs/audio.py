"""Each tool's ingest, its readers, and a check of what it stored."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import timed

Result = dict[str, Any]
BATCH, SAMPLES, EPOCHS = 32, 160_000, 10
os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")


def _paths(corpus: str) -> list[str]:
    return sorted(map(str, Path(corpus).glob("*/*")))


def _totals(clips: Iterable[np.ndarray]) -> Result:
    """Counts the clips and their samples, and sums a sample from each."""
    found = [(len(c), round(float(c[4000]) * (1 if c.dtype.kind == "i" else 32768))) for c in clips]
    return {"check": [len(found), *map(sum, zip(*found, strict=True))]}


def _decoded(path: str) -> np.ndarray:
    import soundfile

    if not path.endswith(".mp3"):
        return soundfile.read(path, dtype="int16")[0]
    import soxr

    stereo, rate = soundfile.read(path, dtype="float32")
    return soxr.resample((stereo[:, 0] + stereo[:, 1]) / 2, rate, 16_000)


def only_decode(corpus: str) -> Result:
    return _totals(map(_decoded, _paths(corpus)))


def check_ours(out: str) -> Result:
    import tfx_audio

    return _totals(row["audio"] for row in tfx_audio.Records(out, columns=["audio"]))


def lhotse_shar(corpus: str, out: str) -> Result:
    from lhotse import CutSet, RecordingSet

    os.makedirs(out)
    recordings = RecordingSet.from_dir(corpus, "*.flac", num_jobs=2)
    CutSet.from_manifests(recordings).to_shar(out, {"recording": "wav"}, shard_size=250, num_jobs=2)
    return {}


def check_lhotse(out: str) -> Result:
    from lhotse import CutSet

    return _totals(cut.load_audio()[0] for cut in CutSet.from_shar(in_dir=out))


def _generate(paths: list[str]) -> Iterator[dict[str, Any]]:
    return ({"audio": _decoded(path), "label": Path(path).parent.name} for path in paths)


def hugging_face(corpus: str, out: str) -> Result:
    from datasets import Dataset

    Dataset.from_generator(
        _generate, gen_kwargs={"paths": _paths(corpus)}, num_proc=2, cache_dir=out
    )
    return {}


def _open_hugging_face(out: str) -> Any:
    from datasets import Dataset, concatenate_datasets

    parts = [Dataset.from_file(str(path)) for path in sorted(Path(out).rglob("*.arrow"))]
    return concatenate_datasets(parts).select_columns("audio")


def check_hugging_face(out: str) -> Result:
    table = _open_hugging_face(out).with_format("numpy", dtype=np.int16)
    return _totals(row["audio"] for row in table)


def _epoch(batches: Callable[[], Iterable[Any]]) -> Result:
    def epoch() -> list[int]:
        columns = [np.array(batch[:, 4000]) for batch in batches()]
        assert all(column.dtype == np.float32 for column in columns)
        return [sum(map(len, columns)), int(np.concatenate(columns).sum(dtype=float) * 32768)]

    # One epoch takes half a second, which a neighbour on the machine can double.
    return timed(lambda: [epoch() for _ in range(EPOCHS)], epoch)


def our_epoch(path: str, *columns: str) -> Result:
    from tfx_audio import data

    dataset = data.from_records(path, batch_size=BATCH, shuffle=True, columns=columns or None)
    return _epoch(lambda: (batch["audio"] for batch in dataset))


def hand_epoch(path: str) -> Result:
    import tensorflow as tf

    def parse(records: tf.Tensor) -> tf.Tensor:
        audio = tf.io.parse_example(records, {"audio": tf.io.FixedLenFeature([], tf.string)})[
            "audio"
        ]
        return tf.cast(tf.io.decode_raw(audio, tf.int16), tf.float32) / 32768

    records = tf.data.TFRecordDataset(sorted(map(str, Path(path, "Split-train").iterdir())))
    options = tf.data.Options()
    # As in our datasets: with the tuner on, an epoch often waits at its end.
    options.autotune.enabled = False
    dataset = records.batch(BATCH).map(parse, 2).prefetch(2).with_options(options)
    return _epoch(lambda: dataset)


def grain_epoch(path: str, threads: str) -> Result:
    import grain

    def scale(record: bytes) -> np.ndarray:
        samples = np.frombuffer(record, np.int16, offset=len(record) - 2 * SAMPLES)
        return np.multiply(samples, np.float32(1 / 32768), dtype=np.float32)

    source = grain.sources.ArrayRecordDataSource(sorted(map(str, Path(path).iterdir())))
    batches = grain.MapDataset.source(source).shuffle(0).map(scale).batch(BATCH)
    options = grain.ReadOptions(num_threads=int(threads), prefetch_buffer_size=2 * int(threads))
    return _epoch(lambda: batches.to_iter_dataset(options))


def hugging_face_tf_epoch(out: str) -> Result:
    import tensorflow as tf

    dataset = _open_hugging_face(out).to_tf_dataset(batch_size=BATCH, columns="audio", shuffle=True)
    scaled = dataset.map(lambda audio: tf.cast(audio, tf.float32) / 32768)
    return _epoch(lambda: scaled)


def hugging_face_numpy_epoch(out: str) -> Result:
    table = _open_hugging_face(out).with_format("numpy", dtype=np.int16)
    scale = np.float32(1 / 32768)
    return _epoch(
        lambda: (np.multiply(b["audio"], scale, dtype=np.float32) for b in table.iter(BATCH))
    )


def _random_clips(read: Callable[[int], np.ndarray], count: int) -> Result:
    order = np.random.default_rng(0).integers(count, size=4000).tolist()
    return timed(lambda: _totals(map(read, order)), lambda: read(0))


def _first_split(path: str) -> str:
    return min(index.stem for index in Path(path, "index").iterdir())


def read_flac_records(path: str) -> Result:
    import tfx_audio

    records = tfx_audio.Records(path, split=_first_split(path))
    return _random_clips(lambda n: records[n]["audio"], len(records))


def decode_flac(path: str, library: str) -> Result:
    import io

    import miniaudio
    import soundfile

    def decode(n: int) -> np.ndarray:
        if library == "soundfile":
            return soundfile.read(io.BytesIO(streams[n]), dtype="int16")[0]
        return np.frombuffer(miniaudio.flac_read_s16(streams[n]).samples, np.int16)

    split = _first_split(path)
    shards = [shard.read_bytes() for shard in sorted(Path(path, f"Split-{split}").iterdir())]
    streams = [
        shards[shard][offset + 12 + audio : offset + 12 + length]
        for offset, length, shard, *_, audio in np.load(f"{path}/index/{split}.npy").tolist()
    ]
    return _random_clips(decode, len(streams))
