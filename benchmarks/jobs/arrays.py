import os
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import timed

Result = dict[str, Any]
SHAPE = (513, 128)


def _matrix() -> np.ndarray:
    return np.random.default_rng(0).integers(100, size=(20_000, 2000)).astype(np.float64)


def _epochs(dataset: Any) -> Result:
    def epoch() -> int:
        return sum(int(batch[:, -1, -1].numpy().sum()) for batch in dataset)

    return timed(lambda: [epoch() for _ in range(5)], epoch)


def our_windows(window: str) -> Result:
    from tfx_audio import data

    return _epochs(
        data.from_rows(_matrix(), window=int(window), hop=25, batch_size=256, shuffle=True)
    )


def hand_windows(window: str) -> Result:
    import tensorflow as tf

    x = _matrix()

    def load(rows: tf.Tensor) -> tf.Tensor:
        batch = tf.numpy_function(lambda chosen: x[chosen].astype(np.float32), [rows], tf.float32)
        return tf.signal.frame(tf.ensure_shape(batch, [None, 2000]), int(window), 25)

    rows = tf.data.Dataset.range(len(x)).shuffle(len(x)).batch(256)
    return _epochs(rows.map(load, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE))


def npy_epoch(path: str) -> Result:
    from tfx_audio import data

    dataset = data.from_rows(path, window=50, hop=25, batch_size=256, shuffle=True)
    result = timed(lambda: sum(map(len, dataset)))
    time.sleep(0.3)  # Long enough for memory to be sampled.
    return result


def _rows(count: int) -> Iterator[dict[str, Any]]:
    return ({"x": np.full(SHAPE, n, np.float32), "label": n % 10} for n in range(count))


def write_rows(out: str, count: str) -> Result:
    import tfx_audio

    return timed(lambda: tfx_audio.write(_rows(int(count)), out).splits)


def save_torch(out: str, count: str) -> Result:
    import torch

    os.mkdir(out)
    for n, row in enumerate(_rows(int(count))):
        torch.save(row | {"x": torch.from_numpy(row["x"])}, f"{out}/{n}.pt")
    return {}


def _random_reads(read: Callable[[int], Any], count: int) -> Result:
    order = np.random.default_rng(0).integers(count, size=20_000).tolist()
    return timed(
        lambda: sum(int(read(n)[-1, -1]) for n in order),
        lambda: [len(read(n)) for n in range(count)],
    )


def read_records(path: str) -> Result:
    import tfx_audio

    records = tfx_audio.Records(path)
    return _random_reads(lambda n: records[n]["x"], len(records))


def read_torch(path: str) -> Result:
    import torch

    return _random_reads(lambda n: torch.load(f"{path}/{n}.pt")["x"], len(os.listdir(path)))


def _last_array(record: bytes) -> np.ndarray:
    """The cheapest decoding that there could be."""
    return np.ndarray(SHAPE, np.float32, record, len(record) - 4 * SHAPE[0] * SHAPE[1])


def read_grain(path: str) -> Result:
    import grain

    source = grain.sources.ArrayRecordDataSource(sorted(map(str, Path(path).iterdir())))
    return _random_reads(lambda n: _last_array(source[n]), len(source))


def read_bare(path: str) -> Result:
    shards = [os.open(shard, os.O_RDONLY) for shard in sorted(Path(path, "Split-train").iterdir())]
    index = np.load(f"{path}/index/train.npy").tolist()
    places = [(shards[shard], length, offset + 12) for offset, length, shard, *_ in index]
    return _random_reads(lambda n: _last_array(os.pread(*places[n])), len(places))


def many_shards(out: str) -> Result:
    import tfx_audio

    tfx_audio.write(({"n": n, "x": np.zeros(200)} for n in range(5000)), out, shard_bytes="1KiB")
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    opening = timed(lambda: tfx_audio.Records(out)[0]["n"])
    records, order = tfx_audio.Records(out), np.random.default_rng(0).permutation(5000).tolist()
    assert [records[n]["n"] for n in order] == order
    return {"open": opening["seconds"], "shards": len(os.listdir(f"{out}/Split-train"))}


def twenty_epochs(path: str) -> Result:
    import psutil

    from tfx_audio import data

    dataset, process = data.from_records(path, shuffle=True), psutil.Process()
    return {"mib": [max(process.memory_info().rss for _ in dataset) / 2**20 for _ in range(20)]}
