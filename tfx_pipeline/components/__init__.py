"""The pipeline's custom TFX components.

They have the names of TFX's standard components, and read and write TFX's standard artifact types,
but their executors are ours and work on batches. Only `Tuner` and `bulk_inferrer` are TFX's own.
Each takes a `Config` first, and its input channels by keyword.
"""

from tfx_pipeline.components.evaluator import Evaluator
from tfx_pipeline.components.example_gen import ExampleGen
from tfx_pipeline.components.pusher import Pusher
from tfx_pipeline.components.resolvers import baseline_resolver, previous_resolver
from tfx_pipeline.components.scoring import ScoreExampleGen, bulk_inferrer
from tfx_pipeline.components.statistics import SchemaGen, StatisticsGen
from tfx_pipeline.components.testing import TestExampleGen
from tfx_pipeline.components.trainer import Trainer, Tuner
from tfx_pipeline.components.transform import Transform
from tfx_pipeline.components.validator import ExampleValidator

__all__ = [
    "Evaluator",
    "ExampleGen",
    "ExampleValidator",
    "Pusher",
    "SchemaGen",
    "ScoreExampleGen",
    "StatisticsGen",
    "TestExampleGen",
    "Trainer",
    "Transform",
    "Tuner",
    "baseline_resolver",
    "bulk_inferrer",
    "previous_resolver",
]
