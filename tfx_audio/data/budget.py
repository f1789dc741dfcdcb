"""How many batches of records fit in the memory budget."""

from tfx_audio.common.checks import format_size
from tfx_audio.common.errors import OptionError
from tfx_audio.data.batch_transform import BatchTransform
from tfx_audio.records.batching import arrays
from tfx_audio.records.batching.order import Buckets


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
    size, what, fix = transform.spec.largest_batch(batching, transform.row_bytes)
    return arrays.batches_that_fit(size + reserved / 2, budget, what, fix)
