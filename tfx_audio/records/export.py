"""Copies a dataset into ArrayRecord files, which Grain reads."""

import itertools
import os
import tempfile

from tfx_audio.common import progress
from tfx_audio.common.errors import DatasetError, OptionError, import_extra
from tfx_audio.records import layout
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files
from tfx_audio.storage.locks import locked

SUFFIX = ".array_record"
# One record to a group is what makes random access cheap; PCM does not repay compressing.
_OPTIONS = "group_size:1,uncompressed"


def export_array_record(
    dataset: layout.Dataset, out: str, *, overwrite: bool
) -> dict[str, list[str]]:
    """Writes a file for each shard, and returns each split's files. They appear only at the end."""
    module = import_extra(
        "array_record.python.array_record_module", extra="array-record", needed_for="Exporting"
    )
    if files.is_remote(out):
        raise OptionError(
            f"{out} is a URL, and ArrayRecord writes local files. Choose a local folder."
        )
    names: dict[str, list[str]] = {}
    with locked(dataset.storage, out):
        held = [name for name in dataset.storage.children(out) if not name.startswith(".")]
        if held and not overwrite:
            raise DatasetError(
                f"{out} already holds {held[0]!r}. Choose an empty folder, or pass --overwrite."
            )
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=out) as staging:
            for split, described in dataset.splits.items():
                records, shards = iter(SplitReader(dataset, split)), described.shards
                names[split] = [
                    f"{split}-{n:05d}-of-{len(shards):05d}{SUFFIX}" for n in range(len(shards))
                ]
                for done, (name, shard) in enumerate(zip(names[split], shards, strict=True)):
                    progress.report(f"Exporting {split}", done, len(shards))
                    writer = module.ArrayRecordWriter(os.path.join(staging, name), _OPTIONS)
                    for record in itertools.islice(records, shard.records):
                        writer.write(bytes(record))
                    writer.close()
                # Reading to the end is what checks the count of the last gzip shard.
                next(records, None)
            for name in held:
                if name.endswith(SUFFIX):
                    os.remove(os.path.join(out, name))
            for name in os.listdir(staging):
                os.replace(os.path.join(staging, name), os.path.join(out, name))
    return {split: [os.path.join(out, name) for name in listed] for split, listed in names.items()}
