"""Classifies calls kept as train/*.pcap and eval/*.pcap, with names such as voicemail_0042.pcap.

python pipelines/call_classification.py CALLS OUT [--epochs N] [--schema schema.pbtxt]

Features are computed while training, so Transform stores nothing but its graph. Given the schema
of an earlier run, ExampleValidator flags calls that depart from it.
"""

import argparse
from pathlib import Path

from tfx import v1 as tfx

from tfx_audio import components as audio

MODULES = Path(__file__).resolve().parent.parent / "components"
RATE = 8000
MEMORY = "64MiB"


def create_pipeline(
    calls: str,
    out: str,
    epochs: int | None = None,
    schema_file: str | None = None,
    for_kubeflow: bool = False,
) -> tfx.dsl.Pipeline:
    splits = [{"name": name, "pattern": f"{name}/*.pcap"} for name in ("train", "eval")]
    example_gen = audio.AudioExampleGen(
        calls,
        tfx.proto.Input(splits=splits),
        sample_rate=RATE,
        name_pattern="{label}_{}",
        memory=MEMORY,
    )
    examples = example_gen.outputs["examples"]
    statistics_gen = audio.AudioStatisticsGen(examples, memory=MEMORY)
    schema_gen = (
        tfx.components.ImportSchemaGen(schema_file)
        if schema_file
        else audio.AudioSchemaGen(statistics_gen.outputs["statistics"])
    )
    schema = schema_gen.outputs["schema"]
    validator = tfx.components.ExampleValidator(statistics_gen.outputs["statistics"], schema)
    transform = audio.AudioTransform(
        examples,
        schema,
        module_file=str(MODULES / "preprocessing.py"),
        custom_config={"sample_rate": RATE, "features": "mfcc"},
        materialize=False,
        memory=MEMORY,
    )
    trainer = tfx.components.Trainer(
        examples=examples,
        transform_graph=transform.outputs["transform_graph"],
        module_file=str(MODULES / "trainer.py"),
        custom_config={"epochs": epochs, "memory": MEMORY},
    )
    kinds = tfx.types.standard_artifacts
    # Kubeflow compiles only the stock strategy, which can compare a cached model with itself.
    strategy = (
        {"strategy_class": tfx.dsl.experimental.LatestBlessedModelStrategy}
        if for_kubeflow
        else {
            "strategy_class": audio.PreviousBlessedModelStrategy,
            "candidate": trainer.outputs["model"],
        }
    )
    last_blessed = tfx.dsl.Resolver(
        **strategy,
        model=tfx.dsl.Channel(type=kinds.Model),
        model_blessing=tfx.dsl.Channel(type=kinds.ModelBlessing),
    ).with_id("LastBlessed")
    model = trainer.outputs["model"]
    evaluator = audio.AudioEvaluator(
        examples,
        model,
        last_blessed.outputs["model"],
        eval_config=audio.AudioEvaluator.config(slices=["label", "speaker", "codec"]),
        memory=MEMORY,
    )
    destination = tfx.proto.PushDestination(filesystem={"base_directory": f"{out}/model"})
    pusher = tfx.components.Pusher(
        model, evaluator.outputs["blessing"], push_destination=destination
    )
    steps = [example_gen, statistics_gen, schema_gen, validator, transform, trainer]
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{out}/metadata.sqlite")
    return tfx.dsl.Pipeline(
        "call-classification",
        f"{out}/pipeline",
        store,
        [*steps, last_blessed, evaluator, pusher],
        enable_cache=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls")
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--schema")
    args = parser.parse_args()
    tfx.orchestration.LocalDagRunner().run(
        create_pipeline(args.calls, str(args.out.resolve()), args.epochs, args.schema)
    )
