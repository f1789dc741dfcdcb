"""The parts of a file's name, and features from them by a pattern such as "{label}_{take}"."""

import re

from tfx_audio.common.errors import OptionError

# A folder of one of these names says where the audio is, not what it is.
AUDIO_FOLDERS = ("clips", "wavs", "audio", "wav", "flac", "mp3", "recordings", "data", "audios")
_FIELD = re.compile(r"\{([A-Za-z_]\w*)?\}")


class NamePattern:
    """Matches the end of a path, with or without its extension.

    A field takes as little as it can, and never a "/". `{}` and `*` match without keeping,
    and `**/` passes over any number of folders.
    """

    def __init__(self, pattern: str) -> None:
        self.text = pattern
        pieces = _FIELD.split(pattern.replace("\\", "/").removeprefix("./").lstrip("/"))
        self.fields = [name for name in pieces[1::2] if name]
        if (
            not self.fields
            or len(set(self.fields)) < len(self.fields)
            or any("{" in piece or "}" in piece for piece in pieces[::2])
        ):
            raise OptionError(
                f"name_pattern is {pattern!r}; give each field once, in braces, as in "
                "'{label}_{speaker}_{take}'."
            )
        expression = "".join(
            (f"(?P<{piece}>[^/]+?)" if piece else "[^/]+?")
            if position % 2
            else re.escape(piece).replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
            for position, piece in enumerate(pieces)
        )
        self._expression = re.compile(f"(?:^|/){expression}$")

    def match(self, name: str) -> dict[str, str] | None:
        found = self._expression.search(stem(name)) or self._expression.search(name)
        return found.groupdict() if found else None


def suffix(name: str) -> str:
    """Returns the last extension in lower case, without its dot; empty if there is none."""
    dot = name.rfind(".")
    return name[dot + 1 :].lower() if dot > name.rfind("/") + 1 else ""


def stem(name: str) -> str:
    """Returns a path without its last extension."""
    dot = name.rfind(".")
    return name[:dot] if dot > name.rfind("/") + 1 else name


def without_gz(name: str) -> str:
    return stem(name) if suffix(name) == "gz" else name


def folder(name: str) -> str:
    """Returns a path up to and with its last "/"."""
    return name[: name.rfind("/") + 1]


def base(name: str) -> str:
    return name[name.rfind("/") + 1 :]
