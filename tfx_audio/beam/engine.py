"""The process that runs ingest's Beam pipeline: `python -m tfx_audio.beam.engine`.

It is apart from the caller's process so that a crash in a decoder can be survived and named, and
so that workers never carry TensorFlow. It reads one request from standard input, and ends, with
all its workers, when that input closes.
"""

import json
import os
import queue
import signal
import sys
import threading
import traceback
from typing import Any


def write_bundles(begin: Any, bundles: list[Any], job: Any) -> Any:
    """Adds the steps that write each (number, fingerprint), and returns the numbers written."""
    import apache_beam as beam

    from tfx_audio.beam.bundle import write_bundle

    # One branch for all splits: the Dask runner computes only a pipeline's last branch.
    return (
        begin
        | "ListBundles" >> beam.Create([tuple(bundle) for bundle in bundles])
        | "WriteBundle" >> beam.Map(write_bundle, job)
    )


def run_pipeline(request: dict[str, Any]) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    from tfx_audio.beam.staging import Job

    with beam.Pipeline(options=PipelineOptions(request["beam_args"])) as pipeline:
        write_bundles(pipeline, request["bundles"], Job(**request["job"]))


def _listen(requests: "queue.Queue[bytes]") -> None:
    with open(0, "rb", closefd=False) as launcher:
        for line in launcher:
            requests.put(line)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    # Importing Beam takes seconds, which the launcher spends on listing the corpus.
    import apache_beam  # noqa: F401

    status = 0
    try:
        run_pipeline(json.loads(requests.get()))
    except Exception:
        traceback.print_exc()
        status = 1
    # Nothing is left to tidy, and an orderly exit waits on gRPC's threads.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
