"""LibriSpeech: split/speaker/chapter/speaker-chapter-number.flac, and a transcript per chapter."""

import re
from collections.abc import Iterator

from tfx_audio.corpora import names, split_names, texts
from tfx_audio.corpora.file_kinds import AUDIO
from tfx_audio.corpora.inventory import Inventory
from tfx_audio.corpora.references import Reference, Reject

_CLIP = re.compile(r"(\d+)-(\d+)-\d+")


def is_librispeech(inventory: Inventory) -> bool:
    first = next(inventory.of_kind(AUDIO), None)
    found = first and _CLIP.fullmatch(names.stem(names.base(first.name)))
    return bool(first and found and f"/{found[1]}/{found[2]}/" in f"{inventory.root}/{first.name}")


def read(inventory: Inventory) -> Iterator[Reference | Reject]:
    chapter, transcripts = None, dict[str, str]()
    for file in inventory.of_kind(AUDIO):
        id_ = names.stem(names.base(file.name))
        found = _CLIP.fullmatch(id_)
        if found is None:
            reason = (
                "it is not named as LibriSpeech's clips are. Move it, or pass --layout folders."
            )
            yield Reject(file.name, "layout", reason)
            continue
        name = f"{names.folder(file.name)}{found[1]}-{found[2]}.trans.txt"
        if name != chapter:
            chapter, listing = name, inventory.find(name)
            transcripts = dict(texts.used(inventory, listing).pairs()) if listing else {}
            for listed in transcripts:
                if next(inventory.with_stem(names.folder(name) + listed), None) is None:
                    reason = (
                        f"{name} has its transcript, but its audio is not there. Copy it again."
                    )
                    yield Reject(names.folder(name) + listed, "missing", reason)
        features = {"text": transcripts.get(id_, ""), "speaker": found[1], "chapter": found[2]}
        split = next(filter(split_names.is_split_name, inventory.folders(file.name)), None)
        yield Reference(id_, file.name, file.place, features, split)
