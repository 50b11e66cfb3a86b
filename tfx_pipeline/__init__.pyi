from . import components as components
from . import modules as modules
from .gates import Refused as Refused
from .pipeline import create_pipeline as create_pipeline
from .runners.local import run as run
from .runners.vertex import compile_kubeflow as compile_kubeflow
