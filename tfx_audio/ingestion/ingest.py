"""From a corpus to a dataset."""

import contextlib
import os
from collections.abc import Mapping, Sequence

from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.corpora.selection import Selection
from tfx_audio.ingestion import failures
from tfx_audio.ingestion.commit import Output, dataset_to_keep
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.plan import planned
from tfx_audio.ingestion.supervisor import Supervisor
from tfx_audio.records import layout
from tfx_audio.records.publish import Publisher
from tfx_audio.records.summary import Summary
from tfx_audio.storage import files
from tfx_audio.storage.locks import locked


def ingest(
    source: files.Path,
    out: files.Path,
    *,
    sample_rate: int | str | None = 16_000,
    channels: int | str = "mono",
    encoding: str = "pcm16",
    splits: Mapping[str, float] | None = None,
    split_by: str | None = None,
    name_pattern: str | None = None,
    segment_seconds: float | None = None,
    layout: str = "auto",
    columns: Mapping[str, str] | None = None,
    audio_root: files.Path | None = None,
    payload_types: Mapping[int, str] | None = None,
    join_calls: bool = False,
    max_record_bytes: int | str = "16MiB",
    shard_bytes: int | str = "128MiB",
    compression: str | None = None,
    strict: bool = False,
    max_reject_fraction: float = 0.5,
    decode_timeout: float = 300.0,
    workers: int | None = None,
    memory: int | str = "256MiB",
    overwrite: bool = False,
    beam_args: Sequence[str] = (),
) -> Summary:
    """Decodes a corpus into a dataset, in memory that does not grow with the corpus.

    Every input becomes records or a line in rejects.jsonl. After a crash, the same call finishes
    the job. On a finished dataset of the same inputs and options, it only returns the summary.

    Args:
        source: A folder, a glob, one recording, an archive or a manifest; local or a URL.
        out: The dataset's folder; local or a URL.
        sample_rate: The stored rate in Hz, or "native" to keep each recording's own.
        channels: "mono" mixes them, "keep" keeps them, and a number picks one, from 0.
        encoding: "pcm16"; "flac" for the same samples in about half the disk, but slower to read;
            or "float32" for twice the disk.
        splits: Names and weights, such as {"train": 8, "eval": 2}. By default the corpus's own
            splits are kept, and a corpus without any goes to "train".
        split_by: A feature, such as "speaker", whose every value stays within one split.
        name_pattern: Takes features from file names, as in "{label}_{speaker}_{take}".
        segment_seconds: Cuts recordings into records of this length.
        layout: What the corpus is, if detection gets it wrong.
        columns: Which column of a manifest means what, as in {"audio": "mix_wav"}.
        audio_root: The folder that a manifest's paths are relative to.
        payload_types: Codecs for RTP payload types that no SDP explains, as {96: "opus"}.
        join_calls: Stores a call's two directions as two channels of one recording.
        max_record_bytes: The most audio in one record. A longer recording is cut.
        shard_bytes: The most bytes in one shard, unless a single record is larger.
        compression: None, or "gzip", which gives up random access.
        strict: Stops at the first input that would be rejected.
        max_reject_fraction: Fails if more than this share of the inputs is rejected.
        decode_timeout: Rejects a file whose decoder gives nothing for this many seconds.
        workers: How many bundles to decode at once; by default one for each core, up to eight.
        memory: The budget for each worker's buffers, on top of its imports.
        overwrite: Replaces a dataset in `out` that came from other inputs or options.
        beam_args: Flags for Beam, such as those that choose a runner.

    Raises:
        OptionError: If an option cannot work.
        CorpusError: If the corpus cannot be read, or too much of it is rejected.
        DatasetError: If `out` holds something else, is in use, or cannot be written.
    """
    given = {name: value for name, value in locals().items() if name not in ("source", "out")}
    options = IngestOptions(**given)
    return run([Selection.of(options.storage, source)], files.absolute(out), options)


def run(
    selections: Sequence[Selection], out: str, options: IngestOptions, hold_out: float | None = None
) -> Summary:
    """Ingests the selections. See `SplitPolicy` for `hold_out`."""
    storage = options.storage
    try:
        for selection in selections:
            selection.check_exists()
            if os.path.realpath(selection.path) == os.path.realpath(out):
                raise OptionError(
                    f"{out} is both the corpus and the output. Choose another output."
                )
        with (
            locked(storage, out) as lock,
            contextlib.closing(Supervisor(out, options, lock)) as supervisor,
            planned(selections, options, hold_out, dataset_to_keep(storage, out, options)) as plan,
        ):
            output = Output(Publisher(storage, out, lock), plan, options)
            if output.begin():
                try:
                    supervisor.run(plan, output.job())
                    output.finish()
                except CorpusError:
                    output.refuse()
                    raise
        return Summary.of(layout.Dataset.open(out, storage))
    except OSError as error:
        raise failures.storage_error(error.errno, str(error), out) from error
