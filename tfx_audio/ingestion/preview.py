"""A dry run: how a corpus would be read."""

import collections
import contextlib
import dataclasses
from collections.abc import Sequence

from tfx_audio.corpora.references import Reject
from tfx_audio.ingestion import plan, staging
from tfx_audio.ingestion.catalog import Catalog, Source
from tfx_audio.ingestion.census import Census
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.splitting.policy import Pipeline
from tfx_audio.records.description import FORMAT_VERSION
from tfx_audio.records.summary import Summary
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import scratch


def preview(
    sources: Sequence[Source], out: str, options: IngestOptions, pipeline: Pipeline | None
) -> Summary:
    rejected, counts = collections.Counter[str](), collections.Counter[str]()
    # There is no rejects.jsonl, so the first of each cause are shown as warnings.
    reasons = Warnings()

    def reject(item: Reject) -> None:
        if options.strict:
            raise staging.strict_error(item)
        rejected[item.cause] += 1
        message = f"Would be rejected, the first because {item.reason.removesuffix('.')}"
        reasons.add(f"rejected-{item.cause}", message, item.source)

    with (
        scratch.as_storage_errors(),
        contextlib.closing(Catalog(sources, options, pipeline, reject, FORMAT_VERSION)) as catalog,
    ):
        census = Census(catalog.features, options)
        for clip in catalog.clips():
            counts[clip.split or ""] += 1
            census.see(clip.split or "", clip.features)
    if not counts and not rejected:
        raise plan.no_audio(sources, catalog.notes)
    reading = census.added_to(catalog.notes.reading(), catalog.notes)
    bad, good = rejected.total(), counts.total()
    if not good or options.is_too_many_rejects(good, bad):
        message = "Ingest would fail, as more is rejected than --max-reject-fraction allows"
        reasons.add("would-fail", message, f"{bad:,} of {good + bad:,} inputs")
    return Summary(
        path=out,
        splits={
            name: {"records": counts[name], "seconds": 0.0} for name in options.in_order(counts)
        },
        rejected=bad,
        rejected_by_cause=dict(sorted(rejected.items())),
        found=catalog.found,
        changed={},
        warnings=list(map(dataclasses.asdict, [*catalog.notes, *reasons])),
        **vars(reading),
        dry_run=True,
    )
