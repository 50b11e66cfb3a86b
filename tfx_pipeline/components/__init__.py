"""The pipeline's components. Each is TFX's own, with an executor that works a batch at a time."""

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
