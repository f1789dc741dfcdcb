"""The process that runs ingest's Beam pipeline: `main` is its entry.

It is apart from the caller's process so that a crash in a decoder can be survived and named, and
so that workers never carry TensorFlow. It reads one request from standard input, and ends, with
all its workers, when that input closes.
"""

import importlib
import json
import logging
import os
import queue
import signal
import sys
import threading
import traceback
from typing import Any, cast

from tfx_audio.ingestion import beam_flags

LEAN = "--lean"
# Beam imports these if they are installed, as they are beside TFX. That takes two thirds of its
# start and half of its memory, and a local run needs none of them.
_OPTIONAL = ("google.cloud", "google.auth", "google.api_core", "apitools", "boto3", "azure",
             "pandas", "IPython")  # fmt: skip


def write_bundles(begin: Any, bundles: list[Any], job: Any) -> Any:
    """Adds the steps that write each (number, fingerprint), and returns the numbers written."""
    import apache_beam as beam

    from tfx_audio.ingestion.worker import write_bundle

    # One branch for all splits: the Dask runner computes only a pipeline's last branch.
    return (
        begin
        | "ListBundles" >> beam.Create([tuple(bundle) for bundle in bundles])
        | "WriteBundle" >> beam.Map(write_bundle, job)
    )


def run_pipeline(request: dict[str, Any]) -> None:
    import apache_beam as beam
    import msgspec
    from apache_beam.options.pipeline_options import PipelineOptions

    from tfx_audio.ingestion.staging import Job

    with beam.Pipeline(options=PipelineOptions(request["beam_args"])) as pipeline:
        write_bundles(pipeline, request["bundles"], msgspec.convert(request["job"], Job))


def _listen(requests: "queue.Queue[bytes]") -> None:
    with open(0, "rb", closefd=False) as launcher:
        for line in launcher:
            requests.put(line)
    os.killpg(0, signal.SIGKILL)


def _import_beam(*, lean: bool) -> None:
    hidden = [name for name in _OPTIONAL if name not in sys.modules] if lean else []
    sys.modules.update(cast(Any, dict.fromkeys(hidden)))
    importlib.import_module("apache_beam")
    for name in hidden:
        del sys.modules[name]


def main() -> None:
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    # The launcher lists the corpus meanwhile.
    _import_beam(lean=LEAN in sys.argv)
    status = 0
    try:
        request = json.loads(requests.get())
        is_local = beam_flags.is_local(request["beam_args"])
        logging.basicConfig(level=logging.WARNING if is_local else logging.INFO)
        run_pipeline(request)
    except Exception as error:
        traceback.print_exc()
        # The last line of standard output is what the launcher shows.
        print(traceback.format_exception_only(error)[-1].strip())
        status = 1
    # Nothing is left to tidy, and an orderly exit waits on gRPC's threads.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
