"""`tfx-audio predict`. It needs TensorFlow, but not TFX."""

import json
from collections.abc import Sequence

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import printable
from tfx_audio.common.errors import DecodeError
from tfx_audio.ingestion.options import IngestOptions


def predict(
    model_path: str,
    paths: Sequence[str],
    options: IngestOptions,
    *,
    task: str | None = None,
    as_json: bool,
    verbose: bool,
) -> bool:
    """Prints the result of each recording. Returns whether all of them could be read."""
    all_read = True
    with terminal.session(verbose=verbose) as screen:
        progress.report("Loading the model", 0)
        from tfx_audio.inference.model import Model

        model = Model(model_path, task)
        for done, path in enumerate(paths):
            progress.report("Predicting", done, len(paths))
            for result in model.predict(path, options):
                if isinstance(result, DecodeError):
                    all_read = False
                    screen.say(f"tfx-audio: {result}")
                elif as_json:
                    screen.result(json.dumps(result))
                else:
                    name = "#".join(result.pop(key) for key in ("path", "stream") if key in result)
                    for cells in model.task.cells(result):
                        screen.result("\t".join(map(printable, [name, *cells])))
    return all_read
