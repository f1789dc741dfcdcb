"""`tfx-audio predict`. It needs TensorFlow, but not TFX."""

import json
from collections.abc import Sequence

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import printable
from tfx_audio.common.errors import DecodeError
from tfx_audio.ingestion.options import IngestOptions


def predict(
    model_path: str, paths: Sequence[str], options: IngestOptions, *, as_json: bool, verbose: bool
) -> bool:
    """Prints a line for each recording. Returns whether all of them could be read."""
    all_read = True
    with terminal.session(verbose=verbose) as screen:
        progress.report("Loading the model", 0)
        from tfx_audio.inference.model import Model

        model = Model(model_path)
        for done, path in enumerate(paths):
            progress.report("Predicting", done, len(paths))
            for result in model.predict(path, options):
                if isinstance(result, DecodeError):
                    all_read = False
                    screen.say(f"tfx-audio: {result}")
                elif as_json:
                    screen.result(json.dumps(result))
                else:
                    name = "#".join(result[key] for key in ("path", "stream") if key in result)
                    screen.result(
                        f"{printable(name)}\t{printable(result['label'])}\t{result['score']:.3f}"
                    )
    return all_read
