"""How a training went, kept in the Trainer's `model_run` artifact for the report."""

import dataclasses

from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

_NAME = "history.json"


@dataclasses.dataclass(frozen=True)
class History:
    """The figures of each epoch. `kept` and `resumed_after` count epochs from 1."""

    epochs: list[dict[str, float]]
    kept: int
    resumed_after: int
    notes: list[str]

    @classmethod
    def read(cls, folder: str) -> "History | None":
        return Storage.of().read_json(files.join(files.absolute(folder), _NAME), cls)

    def write(self, folder: str) -> None:
        Storage.of().write_json(files.join(files.absolute(folder), _NAME), self)
