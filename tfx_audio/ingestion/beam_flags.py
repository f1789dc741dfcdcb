"""Chooses Beam's runner, without importing Beam."""

from collections.abc import Sequence

from tfx_audio.storage.settings import flag_value

# By its full name: from Beam 2.68 "DirectRunner" means Prism, which downloads a binary.
LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def is_local(beam_args: Sequence[str]) -> bool:
    """Says whether the workers will run on this machine, in its Python environment."""
    runner = (flag_value(beam_args, "runner") or LOCAL_RUNNER).rpartition(".")[2].lower()
    return runner.removesuffix("runner") in ("fnapi", "direct", "bundlebaseddirect")


def with_defaults(beam_args: Sequence[str], *, workers: int, processes: bool = False) -> list[str]:
    """Adds the flags that the user left out."""
    defaults = {"runner": LOCAL_RUNNER}
    if is_local(beam_args):
        defaults["direct_num_workers"] = str(workers)
        if (flag_value(beam_args, "direct_num_workers") or str(workers)) != "1":
            defaults["direct_running_mode"] = "multi_processing" if processes else "multi_threading"
    is_dask = "dask" in (flag_value(beam_args, "runner") or "").lower()
    if is_dask and flag_value(beam_args, "dask_npartitions") is None:
        # Otherwise Dask gives many bundles to one task.
        defaults["dask_partition_size"] = "1"
    missing = {name: v for name, v in defaults.items() if flag_value(beam_args, name) is None}
    return [*beam_args, *(f"--{name}={value}" for name, value in missing.items())]
