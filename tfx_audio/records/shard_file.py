"""A shard to read from front to back, in any process."""

import dataclasses
from collections.abc import Iterator

import crc32c

from tfx_audio.records import decoder, tfrecord
from tfx_audio.storage.files import Storage


@dataclasses.dataclass(frozen=True)
class ShardFile:
    """A file of TFRecords.

    Attributes:
        records, digest: If a dataset lists the file, how many records it has and the CRC32C of
            their checksums. Without these, a cut between two records would leave no trace, and
            nor would another dataset's shard of the same name.
    """

    storage: Storage
    path: str
    records: int | None = None
    digest: int = 0

    def for_tensorflow(self) -> Iterator[bytes | memoryview]:
        """Yields the records with any FLAC decoded, so that a budget counts what the graph gets."""
        return map(decoder.without_flac, self)

    def __iter__(self) -> Iterator[memoryview]:
        return (record for record, _ in self.with_checksums())

    def with_checksums(self) -> Iterator[tuple[memoryview, int]]:
        count = digest = 0
        for record, crc in tfrecord.read_checked(self.storage, self.path):
            count, digest = count + 1, crc32c.crc32c(tfrecord.FOOTER.pack(crc), digest)
            yield record, crc
        if self.records not in (None, count):
            raise tfrecord.damaged(self.path, f"it has {count:,} records, not {self.records:,}")
        if self.records is not None and digest != self.digest:
            raise tfrecord.replaced(self.path)
