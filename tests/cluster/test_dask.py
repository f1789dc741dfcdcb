"""Ingest on a Dask scheduler with two worker processes, all on loopback. Needs Beam 2.78."""

import concurrent.futures
import json
import os
import signal
import subprocess
import sys
import time

import distributed
import pytest

import tfx_audio
from tests.helpers import MANY_BUNDLES, ROOT, contents, put
from tfx_audio.ingestion import supervisor

# Loaded by each worker. While a file named "stall" exists, the first to see it stops mid-bundle.
PRELOAD = """
import os, time
from tfx_audio.records.shard_writer import ShardWriter
def stalling(self, *arguments, add=ShardWriter.add, **options):
    add(self, *arguments, **options)
    try:
        os.rename("{folder}/stall", f"{folder}/stalled-{{os.getpid()}}")
    except FileNotFoundError:
        return
    time.sleep(600)
ShardWriter.add = stalling
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    shared = [
        "--scheduler-file",
        folder / "scheduler.json",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    preload = put(folder / "stalling.py", PRELOAD.format(folder=folder))
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--preload", preload]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *map(str, role + shared)], env=env)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=str(folder / "scheduler.json")) as client:
            client.wait_for_workers(2, timeout=120)
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
        yield folder, [f"--runner={runner}", f"--dask_client_address={address}"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_shards_equal_a_local_runs(bundled, clean, cluster, tmp_path):
    tfx_audio.ingest(bundled, tmp_path, beam_args=cluster[1], **MANY_BUNDLES)
    assert contents(tmp_path) == clean


def test_every_bundle_may_run_twice_at_once(bundled, clean, cluster, tmp_path, monkeypatch):
    send = supervisor.BeamProcess.send

    def doubled(engine, request):
        send(
            engine,
            request | {"bundles": [b for bundle in request["bundles"] for b in (bundle, bundle)]},
        )

    monkeypatch.setattr(supervisor.BeamProcess, "send", doubled)
    tfx_audio.ingest(bundled, tmp_path, beam_args=cluster[1], **MANY_BUNDLES)
    assert contents(tmp_path) == clean


def test_a_worker_may_be_killed_part_way(bundled, clean, cluster, tmp_path):
    folder, beam_args = cluster
    (folder / "stall").touch()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        run = pool.submit(tfx_audio.ingest, bundled, tmp_path, beam_args=beam_args, **MANY_BUNDLES)
        while not (stalled := list(folder.glob("stalled-*"))) and not run.done():
            time.sleep(0.05)
        os.kill(int(stalled[0].name.partition("-")[2]), signal.SIGKILL)
        run.result()
    assert contents(tmp_path) == clean
