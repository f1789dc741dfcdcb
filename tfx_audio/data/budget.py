"""How many batches of records fit in the memory budget."""

from tfx_audio.common.checks import format_size
from tfx_audio.common.errors import OptionError
from tfx_audio.data import feed
from tfx_audio.data.batch_transform import BatchTransform
from tfx_audio.data.order import Buckets


def batches_that_fit(transform: BatchTransform, batching: int | Buckets, budget: int) -> int:
    """`batching` is the most records in a batch, or the buckets."""
    # Two batches may be augmented at once.
    reserved = 2 * transform.augmentation.python_bytes
    if 2 * reserved > budget:
        raise OptionError(
            f"Reading the longest sound that augment draws from takes {format_size(reserved)}, "
            f"over half of memory, which is {format_size(budget)}. Ingest the sounds with "
            "segment_seconds=10, or raise memory."
        )
    if isinstance(batching, Buckets):
        pairs = zip(batching.sizes.tolist(), batching.edges.tolist(), strict=True)
        size = max(count * transform.row_bytes(length) for count, length in pairs)
        what, fix = "when full", "Lower batch_seconds"
    else:
        size = batching * (row_bytes := transform.row_bytes())
        what = f"{batching:,} records, each padded to the longest at {format_size(row_bytes)}"
        fix = "Lower batch_size" + ", set crop or batch_seconds" * transform.spec.has_audio
    return feed.batches_that_fit(size + reserved / 2, budget, what, fix)
