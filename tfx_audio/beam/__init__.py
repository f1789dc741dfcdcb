"""Ingest and reading as steps of your own Beam pipeline, and runners for Dask and Spark."""

from tfx_audio.beam.cluster.dask_runner import DaskRunner
from tfx_audio.beam.cluster.spark_runner import SparkRunner
from tfx_audio.beam.transforms import IngestAudio, ReadRecords

__all__ = ["DaskRunner", "IngestAudio", "ReadRecords", "SparkRunner"]
