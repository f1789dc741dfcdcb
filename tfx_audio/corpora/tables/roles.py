"""Which column of a manifest means what."""

import re
from collections.abc import Mapping, Sequence

from tfx_audio.common.errors import CorpusError

# Earlier names win. Times in seconds come before "start", which some toolkits count in samples.
ALIASES = {
    "audio": ("audio", "audio_filepath", "wav", "audio_path", "audio_file", "file_name", "filename",
              "file", "path", "filepath", "file_path", "wav_filename", "wav_path", "fname",
              "slice_file_name", "recording", "clip"),
    "id": ("id", "utt_id", "utterance_id", "clip_id", "key"),
    "label": ("label", "category", "class", "class_name", "labels"),
    "text": ("text", "transcript", "transcription", "sentence", "wrd", "words"),
    "speaker": ("speaker", "speaker_id", "spk_id", "client_id", "spk"),
    "split": ("split", "subset", "partition"),
    "start": ("start_time", "begin_time", "start_seconds", "start", "begin", "offset", "onset"),
    "end": ("end_time", "end_seconds", "end", "stop"),
    "duration": ("duration",),
}  # fmt: skip


def normal(column: object) -> str:
    """Returns a column's name without its case, spacing or a unit of seconds."""
    name = re.sub(r"[(\[](s|sec|secs|seconds)[)\]]$", "", str(column).lower().strip())
    return re.sub(r"[\W_]+", "_", name).strip("_")


def is_audio_column(column: str, chosen: Mapping[str, str]) -> bool:
    if chosen.get("audio"):
        return normal(column) == normal(chosen["audio"])
    return squeezed(column) in map(squeezed, ALIASES["audio"])


def assign(columns: Sequence[str], chosen: Mapping[str, str], name: str) -> dict[str, str]:
    """Returns the column of each role that has one. An empty choice turns a role off."""
    roles = {}
    for role, given in chosen.items():
        wanted = f"column{given}" if str(given).isdecimal() else normal(given)
        if wanted and wanted not in columns:
            raise CorpusError(
                f"{name} has no column {given!r} to take the {role} from. Its columns are "
                f"{', '.join(columns)}."
            )
        roles[role] = wanted
    free = {squeezed(column): column for column in columns if column not in roles.values()}
    for role, aliases in ALIASES.items():
        roles.setdefault(role, next((free[a] for a in map(squeezed, aliases) if a in free), ""))
    # NeMo's offset comes with a duration. In sound event tables it is the end, after an onset.
    if roles["start"] == "offset" and "onset" in free and "start" not in chosen:
        roles["start"], roles["end"] = "onset", roles["end"] or "offset"
    return {role: column for role, column in roles.items() if column}


def likely_label(columns: Sequence[str], *, has_separator: bool) -> str | None:
    """Returns the only column whose name ends in "label", such as "scene_label"."""
    endings = ("label", "labels", "tag", "tags") if has_separator else ("label", "labels")
    found = [c for c in columns if c.rpartition("_")[2] in endings and "pred" not in c]
    return found[0] if len(found) == 1 and "event_starts" not in columns else None


def squeezed(column: str) -> str:
    return normal(column).replace("_", "")
