"""A real Dask scheduler or Spark master, with worker processes, all on loopback."""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil


@dataclasses.dataclass
class Cluster:
    """`flags` choose it, and the launcher needs `environment` too."""

    folder: Path
    flags: list[str]
    environment: dict[str, str]
    worker_command: list[str]
    worker_environment: dict[str, str]
    processes: list[psutil.Popen] = dataclasses.field(default_factory=list)

    def start(self, command):
        with open(self.folder / f"{len(self.processes)}.log", "w") as log:
            env = os.environ | self.environment | self.worker_environment
            options = {"env": env, "cwd": self.folder, "stdout": log, "stderr": subprocess.STDOUT}
            self.processes.append(psutil.Popen(list(map(str, command)), **options))
        return self.processes[-1]

    def add_worker(self):
        return self.start(self.worker_command)

    def kill_worker_of(self, pid):
        """Kills the worker that a process belongs to, as the loss of its machine would."""
        (worker,) = (p for p in self.processes if pid in [each.pid for each in _family(p)])
        _kill(worker)

    def close(self):
        for process in reversed(self.processes):
            _kill(process)


def _family(process):
    return [process, *process.children(recursive=True)] if process.poll() is None else []


def _kill(process):
    for each in _family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def dask(folder, workers, environment):
    import distributed

    file = folder / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    dask = [sys.executable, "-m", "dask"]
    worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", *shared]
    with contextlib.closing(Cluster(folder, [], {}, worker, environment)) as cluster:
        cluster.start([*dask, "scheduler", "--port", "0", *shared])
        for _ in range(workers):
            cluster.add_worker()
        with distributed.Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=120)
        address = json.loads(file.read_text())["address"]
        cluster.flags = ["--runner=tfx_audio.beam.DaskRunner", f"--dask_client_address={address}"]
        yield cluster


@contextlib.contextmanager
def spark(folder, workers, environment):
    import pyspark

    home, port = Path(pyspark.__file__).parent, free_port()
    url = f"spark://127.0.0.1:{port}"
    (folder / "spark-defaults.conf").write_text("spark.driver.host 127.0.0.1\n")
    settings = {"SPARK_HOME": home, "SPARK_CONF_DIR": folder, "SPARK_LOCAL_IP": "127.0.0.1"}

    def daemon(name, *arguments):
        shared = "--host", "127.0.0.1", "--webui-port", "0"
        return [home / "bin/spark-class", f"org.apache.spark.deploy.{name}", *shared, *arguments]

    cluster = Cluster(
        folder,
        ["--runner=tfx_audio.beam.SparkRunner", f"--spark_master_url={url}"],
        {name: str(value) for name, value in settings.items()},
        daemon("worker.Worker", "--cores", "1", "--work-dir", folder / "work", url),
        environment,
    )
    with contextlib.closing(cluster):
        cluster.start(daemon("master.Master", "--port", port))
        log = folder / "0.log"
        wait_until(lambda: "ALIVE" in log.read_text())
        for _ in range(workers):
            cluster.add_worker()
        wait_until(lambda: log.read_text().count("Registering worker") == workers)
        yield cluster
