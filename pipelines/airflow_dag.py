"""The keyword spotter as an Airflow DAG. Link this file into Airflow's dags folder.

CORPUS and OUT in the environment name its folders, which every Airflow worker must see.
"""

import datetime
import os
import runpy
from pathlib import Path

from tfx.orchestration.airflow.airflow_dag_runner import AirflowDagRunner, AirflowPipelineConfig

example = runpy.run_path(str(Path(__file__).resolve().with_name("keyword_spotting.py")))
pipeline = example["create_pipeline"](os.environ["CORPUS"], os.environ["OUT"])
settings = {"schedule": None, "start_date": datetime.datetime(2024, 1, 1)}
DAG = AirflowDagRunner(AirflowPipelineConfig(settings)).run(pipeline)
