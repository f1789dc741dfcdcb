"""Runs a pipeline's large stages as Spark tasks, through PySpark and with no job server."""

import concurrent.futures
import os
import re
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterable
from typing import Any

from tfx_audio.beam.cluster.private_api import Inputs
from tfx_audio.beam.cluster.runner import ClusterRunner, Engine
from tfx_audio.beam.cluster.versions import Entry
from tfx_audio.common.errors import Error, import_extra
from tfx_audio.storage.settings import flag_value


class SparkRunner(ClusterRunner):
    """A Beam runner for a Spark cluster. Needs the `spark` extra, and Java.

    Give `--runner=tfx_audio.beam.SparkRunner` and `--spark_master_url=spark://HOST:7077`. Other
    settings come from Spark's own configuration. A SparkContext that is open already is used.

    Examples:
        >>> flags = ["--runner=tfx_audio.beam.SparkRunner", "--spark_master_url=spark://HOST:7077"]
        >>> step = components.AudioExampleGen("recordings").with_beam_pipeline_args(flags)
    """

    def connect(self, flags: list[str]) -> Engine:
        return _Spark(flag_value(flags, "spark_master_url"))


class _Spark:
    def __init__(self, master: str | None) -> None:
        self._spark = spark = import_extra("pyspark", extra="spark", needed_for="SparkRunner")
        self._is_own = spark.SparkContext._active_spark_context is None
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # Its web page has no password, and would listen on every address of this machine.
        settings = {"spark.app.name": "tfx_audio", "spark.ui.enabled": "false"}
        settings["spark.ui.showConsoleProgress"] = "false"
        settings |= {"spark.master": master} if master else {}
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            self._context = spark.SparkContext.getOrCreate(
                spark.SparkConf().setAll(list(settings.items()))
            )
        except Exception as error:
            raise Error(
                f"Spark did not start for {master or 'its default master'} ({_cause(error)}). "
                "Check that Java is installed, and that --spark_master_url names a running master."
            ) from None
        if threading.current_thread() is threading.main_thread():
            # PySpark's own handler would outlive its context.
            signal.signal(signal.SIGINT, interrupt)

    def slots(self) -> int:
        return int(self._context.defaultParallelism)

    def on_every_worker(self, entry: Entry) -> Iterable[Any]:
        """Spark cannot address a worker, so this may miss some. Each task checks again."""
        return [reply for _, reply in self.run(entry, b"", [{}] * self.slots())]

    def run(
        self, entry: Entry, task: bytes, bundles: list[Inputs]
    ) -> Generator[tuple[int, Any], None, None]:
        context, group = self._context, uuid.uuid4().hex

        class Passed(self._spark.AccumulatorParam):  # type: ignore[name-defined]
            """An accumulator brings each reply as its task ends, where `collect` waits for all."""

            def zero(self, _: Any) -> list[Any]:
                return []

            def addInPlace(self, replies: list[Any], more: list[Any]) -> list[Any]:  # noqa: N802
                replies += more
                return replies

        held: list[Any] = []
        replies = context.accumulator(held, Passed())

        def job() -> None:
            context.setJobGroup(group, "tfx_audio", interruptOnCancel=True)
            numbered = context.parallelize(list(enumerate(bundles)), len(bundles))
            numbered.foreach(lambda item: replies.add([(item[0], entry(task, item[1]))]))

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            running = pool.submit(job)
            try:
                while held or not running.done():
                    if held:
                        yield held.pop(0)
                    else:
                        concurrent.futures.wait([running], 0.1)
                if error := running.exception():
                    raise Error(
                        f"Spark gave up on the job ({_cause(error)}). Its workers' logs say more."
                    ) from error
                yield from held
            finally:
                while not running.done():
                    context.cancelJobGroup(group)
                    concurrent.futures.wait([running], 0.5)

    @staticmethod
    def cancellation() -> Callable[[], bool]:
        # Spark ends the process of a cancelled task.
        return lambda: False

    def close(self) -> None:
        # So that the cluster is free for others, such as the next ingest, between pipelines.
        if self._is_own:
            self._context.stop()


def _cause(error: BaseException) -> str:
    """Extracts the root cause from Java's and Python's tracebacks."""
    found = re.findall(r"(?:Error|Exception): (.+)", str(error))
    return (found[-1] if found else str(error).strip().partition("\n")[0])[:500]
