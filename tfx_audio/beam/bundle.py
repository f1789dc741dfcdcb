"""A worker's task: decode one bundle straight into shards, and commit it."""

import collections
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tfx_audio.beam import failures, staging
from tfx_audio.beam.journal import Slot
from tfx_audio.common import files
from tfx_audio.common.errors import DecodeError, Error
from tfx_audio.common.options import IngestOptions
from tfx_audio.common.values import MIB, format_size
from tfx_audio.corpora.opener import Opener
from tfx_audio.corpora.references import Notes, Place, Reference, Reject
from tfx_audio.decoding.conform import channel_count, conform
from tfx_audio.decoding.cutting import Piece, cut
from tfx_audio.decoding.detect import open_recordings
from tfx_audio.decoding.recording import Recording
from tfx_audio.records import layout
from tfx_audio.records.encoding import clip_record
from tfx_audio.records.shards import ShardWriter

# Segment times are often rounded up, or taken from another copy of the recording.
_OVERSHOOT_SECONDS = 0.5


def write_bundle(bundle: tuple[int, str], job: staging.Job) -> int:
    """Writes the bundle of this number and fingerprint. Doing so twice changes nothing."""
    number, fingerprint = bundle
    slot = Slot.of_this_thread(job.journal)
    options = IngestOptions(**job.options)
    files.configure(options.beam_args)
    try:
        if staging.read_marker(job.staging, number, fingerprint) is None:
            with contextlib.ExitStack() as stack:
                marker = _Bundle(number, job, options, slot, stack).write()
            marker["fingerprint"] = fingerprint
            files.write_json(staging.marker_path(job.staging, number), marker)
    except (Error, OSError) as error:
        slot.fail(failures.to_json(error))
        raise
    finally:
        slot.rest()
    return number


@dataclasses.dataclass
class _Outcome:
    """What one recording gave. It counts only if the recording decodes to its end."""

    rejects: list[Reject] = dataclasses.field(default_factory=list)
    notes: list[tuple[str, str, str]] = dataclasses.field(default_factory=list)
    longest: dict[str, int] = dataclasses.field(default_factory=dict)
    labels: set[tuple[str, str | None]] = dataclasses.field(default_factory=set)
    clipped: int = 0


class _Bundle:
    def __init__(
        self,
        number: int,
        job: staging.Job,
        options: IngestOptions,
        slot: Slot,
        stack: contextlib.ExitStack,
    ) -> None:
        self._number, self._job, self._options = number, job, options
        self._slot, self._stack = slot, stack
        self._record_limit = options.record_limit
        # Beside one record and its copy, a few blocks are in flight in several forms.
        self._block_bytes = min(options.memory_limit // 32, 2 * MIB)
        self._opener = stack.enter_context(contextlib.closing(Opener(2 * self._block_bytes)))
        self._rejects: IO[bytes] = stack.enter_context(
            files.create(staging.rejects_path(job.staging, number))
        )
        self._writers: dict[str, ShardWriter] = {}
        self._forms: dict[str, dict[str, Any]] = {}
        self._labels = collections.defaultdict[str, layout.Labels](layout.Labels)
        self._rejected = collections.Counter[str]()
        self._changed = collections.Counter[str]()
        self._accepted = 0
        self._notes = Notes()

    def write(self) -> dict[str, Any]:
        with files.open_read(staging.references_path(self._job.staging, self._number)) as file:
            clips = (Reference.from_json(json.loads(line)) for line in file)
            for place, group in itertools.groupby(clips, key=lambda clip: clip.place):
                self._write_file(place, list(group))
        self._slot.rest()
        return {
            "parts": {
                split: self._writers[split].finish()
                | form
                | {"labels": self._labels[split].to_json()}
                for split, form in self._forms.items()
            },
            "accepted": self._accepted,
            "rejected": self._rejected,
            "changed": self._changed,
            "notes": self._notes.to_json(),
        }

    def _write_file(self, place: Place, clips: list[Reference]) -> None:
        key = staging.place_key(place)
        self._slot.begin(key)
        try:
            if key in self._job.barred:
                raise DecodeError(*self._job.barred[key])
            with self._opener.open(place) as file:
                recordings = open_recordings(
                    file,
                    block_bytes=self._block_bytes,
                    payload_types=self._options.payload_types,
                    join_calls=self._options.join_calls,
                )
                for recording in recordings:
                    self._write_or_reject(recording, clips)
        except DecodeError as error:
            self._reject_all(clips, "", error)
        except (Error, OSError, MemoryError):
            raise
        except Exception as error:
            # A decoding library can fail in any way on a damaged file, which must be named.
            reason = f"it crashed the decoder ({error!r}). Convert it to WAV or FLAC, or remove it."
            self._reject_all(clips, "", DecodeError(reason, "crash"))
        self._slot.beat(len(clips))

    def _write_or_reject(self, recording: Recording, clips: list[Reference]) -> None:
        try:
            outcome = self._write_recording(recording, clips)
        except DecodeError as error:
            self._reject_all(clips, recording.name, error)
            return
        self._slot.rest()
        for writer in self._writers.values():
            writer.keep()
        self._slot.begin(staging.place_key(clips[0].place))
        self._count(recording, outcome, len(clips))

    def _write_recording(self, recording: Recording, clips: list[Reference]) -> _Outcome:
        options, outcome = self._options, _Outcome()
        rate = options.rate or recording.rate
        width = (2 if options.encoding == "pcm16" else 4) * channel_count(
            recording, options.channels
        )
        limit = self._record_limit // width
        if options.segment_seconds:
            limit = min(limit, max(1, round(options.segment_seconds * rate)))
        stretches = [
            (round(clip.start * rate), None if clip.end is None else round(clip.end * rate))
            for clip in clips
        ]
        blocks = conform(
            recording, rate=options.rate, channels=options.channels, encoding=options.encoding
        )
        pieces = cut(self._beating(blocks), stretches, limit)
        left_out: set[int] = set()
        for piece in pieces:
            clip, end = clips[piece.stretch], stretches[piece.stretch][1]
            if piece.stretch in left_out:
                continue
            if problem := self._problem(clip, piece, end, rate, limit, outcome):
                left_out.add(piece.stretch)
                outcome.rejects.append(_reject(clip, recording.name, problem))
                if len(left_out) == len(clips):
                    break
            else:
                self._write_piece(recording, clip, piece, rate, outcome)
        outcome.notes += [(*warning, clips[0].source) for warning in recording.warnings]
        return outcome

    def _problem(
        self,
        clip: Reference,
        piece: Piece,
        end: int | None,
        rate: int,
        limit: int,
        outcome: _Outcome,
    ) -> DecodeError | None:
        if piece.samples is None:
            return DecodeError(
                f"it starts at {clip.start:g} s, where the recording has no audio. Mend its times.",
                "segment",
            )
        if piece.more and clip.features.get("text"):
            option = (
                f"max_record_bytes (--max-record-bytes) above {format_size(self._record_limit)}"
            )
            if round((self._options.segment_seconds or 0) * rate) == limit:
                option = "segment_seconds (--segment-seconds)"
            return DecodeError(
                f"it is longer than {limit / rate:g} s, and cutting it would part it from its "
                f"transcript. Raise {option}.",
                "too-long",
            )
        reached = piece.offset + len(piece.samples)
        if not piece.more and end is not None and end - reached > rate // 100:
            if piece.number == 0 and end - reached > _OVERSHOOT_SECONDS * rate:
                return DecodeError(
                    f"it ends at {clip.end:g} s, but the recording ends at {reached / rate:g} s. "
                    "Mend its times.",
                    "segment",
                )
            outcome.notes.append(("short-segment", "Ended early, with their recording", clip.id))
        return None

    def _write_piece(
        self, recording: Recording, clip: Reference, piece: Piece, rate: int, outcome: _Outcome
    ) -> None:
        assert piece.samples is not None and clip.split is not None
        name = _with_stream(clip.id, recording.name)
        # Only those that the plan gave every clip, so that all records have the same features.
        features = clip.features | {
            k: v for k, v in recording.features.items() if k in clip.features
        }
        features |= {
            "id": f"{name}#{piece.number:05d}" if piece.more or piece.number else name,
            "source": clip.source,
            "offset": piece.offset,
            "source_sample_rate": recording.rate,
            "source_channels": recording.channels,
            "codec": recording.codec,
        }
        record, levels = clip_record(piece.samples, rate, features)
        frames = len(piece.samples)
        self._writer(clip.split).add(record, frames=frames, seconds=frames / rate)
        outcome.longest[clip.split] = max(frames, outcome.longest.get(clip.split, 0))
        outcome.labels.add((clip.split, clip.features.get("label")))
        outcome.clipped += levels.clipped_fraction > 0

    def _beating(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._slot.beat()
            yield block

    def _writer(self, split: str) -> ShardWriter:
        if split not in self._writers:
            self._writers[split] = self._stack.enter_context(
                ShardWriter(
                    self._job.staging,
                    split,
                    self._number,
                    shard_bytes=self._options.shard_limit,
                    compression=self._options.compression,
                )
            )
        return self._writers[split]

    def _count(self, recording: Recording, outcome: _Outcome, clips: int) -> None:
        for reject in outcome.rejects:
            self._record_reject(reject)
        self._accepted += clips - len(outcome.rejects)
        for split, label in outcome.labels:
            self._labels[split].add(label)
        for note in outcome.notes:
            self._notes.add(*note)
        rate = self._options.rate or recording.rate
        channels = channel_count(recording, self._options.channels)
        for split, frames in outcome.longest.items():
            form = self._forms.setdefault(split, {"longest": 0, "rates": [], "channels": []})
            form["longest"] = max(form["longest"], frames)
            form["rates"] = sorted({rate, *form["rates"]})
            form["channels"] = sorted({channels, *form["channels"]})
        if outcome.longest:
            self._changed["resampled"] += rate != recording.rate
            self._changed["mixed"] += self._options.channels == "mono" and recording.channels > 1
            self._changed["clipped"] += outcome.clipped

    def _reject_all(self, clips: list[Reference], stream: str, error: DecodeError) -> None:
        for writer in self._writers.values():
            writer.undo()
        for clip in clips:
            self._record_reject(_reject(clip, stream, error))

    def _record_reject(self, reject: Reject) -> None:
        if self._options.strict:
            raise staging.strict_error(reject)
        self._rejected[reject.cause] += 1
        self._rejects.write(files.json_line(reject._asdict()))


def _with_stream(name: str, stream: str) -> str:
    return f"{name}#{stream}" if stream else name


def _reject(clip: Reference, stream: str, error: DecodeError) -> Reject:
    which = "" if clip.id == clip.source else f"clip {clip.id}: "
    return Reject(_with_stream(clip.source, stream), error.cause, f"{which}{error}")
