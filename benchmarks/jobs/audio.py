"""Each tool's ingest, a check of what it stored, and random reads of FLAC."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import timed

Result = dict[str, Any]
os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")


def _paths(corpus: str) -> list[str]:
    return sorted(map(str, Path(corpus).glob("*/*")))


def _totals(clips: Iterable[np.ndarray]) -> Result:
    """Counts the clips and their samples, and sums a few samples from all over each."""
    found = [
        (len(c), round(c[::997].sum(dtype=float) * (1 if c.dtype.kind == "i" else 32768)))
        for c in clips
    ]
    return {"check": [len(found), *map(sum, zip(*found, strict=True))]}


def _decoded(path: str) -> np.ndarray:
    import soundfile

    if not path.endswith(".mp3"):
        return soundfile.read(path, dtype="int16")[0]
    import soxr

    stereo, rate = soundfile.read(path, dtype="float32")
    mono = soxr.resample((stereo[:, 0] + stereo[:, 1]) / 2, rate, 16_000)
    return np.rint(mono * 32768).astype(np.int16)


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

    # Its default of 1,000 rows would hold 300 MB of ten-second clips in each process.
    paths = {"paths": _paths(corpus)}
    Dataset.from_generator(
        _generate, gen_kwargs=paths, num_proc=2, cache_dir=out, writer_batch_size=64
    )
    return {}


def open_hugging_face(out: str) -> Any:
    from datasets import Dataset, concatenate_datasets

    parts = [Dataset.from_file(str(path)) for path in sorted(Path(out).rglob("*.arrow"))]
    return concatenate_datasets(parts).select_columns("audio")


def check_hugging_face(out: str) -> Result:
    table = open_hugging_face(out).with_format("numpy", dtype=np.int16)
    return _totals(row["audio"] for row in table)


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
