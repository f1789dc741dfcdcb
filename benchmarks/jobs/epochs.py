"""Each tool's epochs of padded float32 batches, of audio or of log-mel.

A job's batches are pairs of values and true lengths. Its first epoch is not timed, and sums every
value, so that the tools can be compared. `filters_file` names a file of the mel filters.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import timed
from benchmarks.jobs.audio import Result, open_hugging_face

BATCH, WINDOW, HOP, MELS = 32, 400, 160, 64
# One epoch of audio takes under a second, which a neighbour on the machine can double.
AUDIO_EPOCHS, FEATURE_EPOCHS = 10, 2
_SCALE = np.float32(1 / 32768)


def _epochs(batches: Callable[[], Iterable[Any]], count: int) -> Result:
    total, length = np.float64(0), 0
    for values, lengths in batches():
        assert np.asarray(values).dtype == np.float32
        for row, size in zip(np.asarray(values), np.asarray(lengths).ravel(), strict=True):
            total, length = total + row[:size].sum(0, float), length + int(size)
    timing = timed(lambda: [sum(1 for _ in batches()) for _ in range(count)])
    # Sums of 16-bit samples are exact in float64, in any order.
    return timing | {
        "check": [length] if total.ndim else [length, float(total)],
        "means": (total / length).tolist(),
    }


def _padded(rows: Sequence[np.ndarray], scale: Any = None) -> tuple[np.ndarray, list[int]]:
    batch = np.empty((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.float32)
    for target, row in zip(batch, rows, strict=True):
        np.multiply(row, scale or 1, out=target[: len(row)], dtype=np.float32)
        target[len(row) :] = 0
    return batch, list(map(len, rows))


def _index(path: str) -> tuple[list[str], list[tuple[int, int, int]]]:
    """Returns a dataset's shards, and each clip's shard, first byte and samples."""
    entries = np.load(f"{path}/index/train.npy").tolist()
    places = [(shard, offset + 12 + audio, n) for offset, _, shard, _, n, _, audio in entries]
    return sorted(map(str, Path(path, "Split-train").iterdir())), places


def our_audio(path: str, *columns: str) -> Result:
    from tfx_audio import data

    dataset = data.from_records(path, shuffle=True, columns=columns or None)
    return _epochs(lambda: ((b["audio"], b["num_samples"]) for b in dataset), AUDIO_EPOCHS)


def our_log_mel(path: str) -> Result:
    from tfx_audio import data

    dataset = data.from_records(path, shuffle=True, features="log_mel")
    return _epochs(lambda: ((b["features"], b["num_frames"]) for b in dataset), FEATURE_EPOCHS)


def our_numpy(path: str, features: str = "") -> Result:
    import tfx_audio

    batches = tfx_audio.Records(path).batches(shuffle=True, features=features or None)
    values, lengths = ("features", "num_frames") if features else ("audio", "num_samples")
    count = FEATURE_EPOCHS if features else AUDIO_EPOCHS
    return _epochs(lambda: ((b[values], b[lengths]) for b in batches), count)


def hand_written(path: str, filters_file: str = "") -> Result:
    """Reads two shards at once. For log-mel it shuffles them, and a buffer of records."""
    import tensorflow as tf

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = tf.io.parse_single_example(record, {"audio": tf.io.FixedLenFeature([], tf.string)})
        values = tf.cast(tf.io.decode_raw(parsed["audio"], tf.int16), tf.float32) * _SCALE
        if filters_file:
            spectra = tf.signal.stft(values, WINDOW, HOP, WINDOW)
            power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
            bands = tf.maximum(power @ np.load(filters_file), 1e-10)
            values = tf.math.log(bands) * (10 / np.log(10))
        return values, tf.shape(values)[0]

    shards = _index(path)[0]
    files = tf.data.Dataset.from_tensor_slices(shards)
    records = tf.data.TFRecordDataset(
        files.shuffle(len(shards)) if filters_file else files, num_parallel_reads=2
    )
    options = tf.data.Options()
    # As in our datasets: with the tuner on, an epoch often waits at its end.
    options.autotune.enabled = False
    rows = (records.shuffle(256) if filters_file else records).map(parse, 2)
    dataset = rows.padded_batch(BATCH).prefetch(2).with_options(options)
    return _epochs(lambda: dataset, FEATURE_EPOCHS if filters_file else AUDIO_EPOCHS)


def grain_audio(path: str, dataset: str, threads: str) -> Result:
    import grain

    source = grain.sources.ArrayRecordDataSource(sorted(map(str, Path(path).iterdir())))
    lengths = [samples for _, _, samples in _index(dataset)[1]]

    def samples(number: int) -> np.ndarray:
        # The cheapest decoding that there could be: the audio ends the record.
        record = source[number]
        return np.frombuffer(record, np.int16, offset=len(record) - 2 * lengths[number])

    clips = grain.MapDataset.range(len(source)).shuffle(0).map(samples)
    batches = clips.batch(BATCH, batch_fn=lambda rows: _padded(rows, _SCALE))
    options = grain.ReadOptions(num_threads=int(threads), prefetch_buffer_size=2 * int(threads))
    return _epochs(lambda: batches.to_iter_dataset(options), AUDIO_EPOCHS)


def hugging_face_tf(out: str) -> Result:
    import tensorflow as tf

    def collate(rows: list[dict[str, np.ndarray]]) -> dict[str, Any]:
        audio, lengths = _padded([row["audio"] for row in rows], _SCALE)
        return {"audio": audio, "lengths": np.array(lengths)}

    tf.config.set_visible_devices([], "GPU")
    dataset = open_hugging_face(out).to_tf_dataset(BATCH, shuffle=True, collate_fn=collate)
    return _epochs(lambda: ((b["audio"], b["lengths"]) for b in dataset), AUDIO_EPOCHS)


def hugging_face_numpy(out: str) -> Result:
    table = open_hugging_face(out).with_format("numpy", dtype=np.int16)
    return _epochs(lambda: (_padded(b["audio"], _SCALE) for b in table.iter(BATCH)), AUDIO_EPOCHS)


def torch_log_mel(path: str, filters_file: str, workers: str) -> Result:
    """Maps the shards, with no checksum, and takes a clip at a time, which is its fastest way."""
    import torch

    shards, places = _index(path)
    maps = [np.memmap(shard, mode="r") for shard in shards]
    filters, window = torch.from_numpy(np.load(filters_file)), torch.hann_window(WINDOW)

    def log_mel(shard: int, start: int, count: int) -> torch.Tensor:
        samples = np.frombuffer(maps[shard], np.int16, count, start) * _SCALE
        spectra = torch.fft.rfft(torch.from_numpy(samples).unfold(0, WINDOW, HOP) * window)
        power = spectra.real.square().addcmul_(spectra.imag, spectra.imag)
        return (power @ filters).clamp_(min=1e-10).log10_().mul_(10)

    def collate(batch: list[tuple[int, int, int]]) -> tuple[torch.Tensor, list[int]]:
        rows = [log_mel(*place) for place in batch]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), list(map(len, rows))

    torch.set_num_threads(2)
    loader = torch.utils.data.DataLoader(
        places,
        BATCH,
        True,
        collate_fn=collate,
        num_workers=int(workers),
        persistent_workers=workers != "0",
    )
    return _epochs(lambda: loader, FEATURE_EPOCHS)


def dali_log_mel(corpus: str, fft: str) -> Result:
    """Reads WAV files. An FFT of 512 points suits it best, but gives other values."""
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=2, device_id=None)
    def graph() -> tuple[Any, Any]:
        files, _ = fn.readers.file(file_root=corpus, file_filters="*.wav", shuffle_after_epoch=True)
        audio, _ = fn.decoders.audio(files, dtype=types.FLOAT, downmix=True)
        power = fn.spectrogram(
            audio,
            nfft=int(fft),
            window_length=WINDOW,
            window_step=HOP,
            window_fn=np.hanning(WINDOW + 1)[:-1].tolist(),
            center_windows=False,
            layout="tf",
        )
        bands = fn.mel_filter_bank(power, nfilter=MELS, sample_rate=16_000)
        decibels = fn.to_decibels(bands, reference=1.0, cutoff_db=-100)
        return fn.pad(decibels), decibels.shape()[0]

    pipeline, clips = graph(), len(list(Path(corpus).glob("*/*")))
    pipeline.build()
    runs = range(clips // BATCH)
    return _epochs(
        lambda: ([out.as_array() for out in pipeline.run()] for _ in runs), FEATURE_EPOCHS
    )
