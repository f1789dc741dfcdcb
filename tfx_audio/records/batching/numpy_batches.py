"""One epoch of batches as NumPy arrays, for `Records.batches`."""

import dataclasses
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.native.spectra import Spectra, with_rate
from tfx_audio.records import events
from tfx_audio.records.batching import arrays, read_spec
from tfx_audio.records.batching.collator import Batch, Collator
from tfx_audio.records.batching.loader import Loader
from tfx_audio.records.batching.order import Order, batches_of
from tfx_audio.records.batching.read_spec import CROP_START, FEATURES, FRAMES, LENGTH, ReadSpec
from tfx_audio.records.batching.sampling import Draws, Sampling
from tfx_audio.records.batching.text_size import text_bytes
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.views import View


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """See `Records.batches`."""

    batch_size: int
    batch_seconds: float | None
    crop: int | None
    random_crop: bool
    pad_to: int | None
    features: str | None
    feature_options: Mapping[str, Any] | None
    order: Order
    memory: int


class NumpyBatches(Sequence[Batch]):
    """A batch is read when it is asked for."""

    def __init__(self, view: View, options: BatchOptions) -> None:
        self._view, self._options, order = view, options, options.order
        _check(view, options)
        spec = ReadSpec.of(view, view.names, options.crop, options.random_crop, options.pad_to)
        self._collator = Collator(spec, _spectra(view, spec, options), 1)
        buckets = read_spec.buckets_for(view, spec, options.batch_seconds)
        draws = None
        if buckets:
            draws = Draws(view, Sampling(sizes=[view.count]), buckets, order.seed)
            buckets.filled_with(draws.bucket_counts)
        rows = int(buckets.sizes.min()) if buckets else min(options.batch_size, view.count)
        text = text_bytes(view, spec.stored, rows, options.memory)
        growth = self._collator.spectra.growth if self._collator.spectra else 1
        size, *advice = spec.largest_batch(
            buckets or rows, lambda samples: spec.row_bytes(samples) * growth + text
        )
        arrays.batches_that_fit(size, options.memory, *advice)
        batches = batches_of(view.count, buckets or options.batch_size, order)
        order.check_count(batches.count)
        self._numbers = range(batches.count)
        self._loader = Loader(
            view, self._collator, batches, seed=order.seed, memory=options.memory, draws=draws
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return NumpyBatches, (self._view, self._options)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Batch]:
        # The inherited __iter__ would mistake an IndexError inside a read for the end.
        return map(self._batch, self._numbers)

    @overload
    def __getitem__(self, index: int) -> Batch: ...
    @overload
    def __getitem__(self, index: slice) -> list[Batch]: ...
    def __getitem__(self, index: int | slice) -> Batch | list[Batch]:
        if isinstance(index, slice):
            return list(map(self._batch, self._numbers[index]))
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no batch {index:,}; an epoch has {len(self):,}.")
        return self._batch(self._numbers[index])

    def _batch(self, number: int) -> Batch:
        # A DataLoader's workers already share the cores among them.
        self._collator.callers = checks.core_count() if multiprocessing.parent_process() else 1
        batch = self._loader(self._options.order.start_epoch, number)
        batch.pop(CROP_START, None)
        if spectra := self._collator.spectra:
            batch |= {FEATURES: batch.pop(AUDIO), FRAMES: spectra.frames(batch[LENGTH])}
        return batch


def _check(view: View, options: BatchOptions) -> None:
    checks.one_of("random_crop", options.random_crop, (False, True))
    checks.whole_number("batch_size", options.batch_size)
    read_spec.require_records(view)
    read_spec.require_one_rate(view, view.names)
    for reader in view.readers:
        reader.require_random_access()
    if options.crop and {events.STARTS, events.ENDS} & set(view.names):
        raise OptionError(
            "crop would leave the times of events behind. Leave them out with columns, or use "
            "from_records, which moves them."
        )


def _spectra(view: View, spec: ReadSpec, options: BatchOptions) -> Spectra | None:
    if options.features is None:
        if options.feature_options:
            raise OptionError("feature_options is given without features. Name those too.")
        return None
    spec.require_audio("features")
    spec.require_mono(f"features={options.features!r}")
    spec.require_full_scale()
    return Spectra(options.features, **with_rate(options.feature_options, view.sample_rates))
