"""Saving signatures as a SavedModel, and running one the way TF Serving does."""

import collections
import contextlib
import keyword
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from fwfm_keras.data.columns import list_names
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.kernels import private
from fwfm_keras.serving.signatures import OUTPUTS, Signature
from fwfm_keras.store import files
from fwfm_keras.store.files import Location

_PYTHON_OPS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}


def save(
    state: tf.Module, signatures: Mapping[str, Signature], folder: Path, regress: Mapping[str, str]
) -> None:
    """Writes the signatures, whose variables and tables are all reachable from `state`.

    `regress` names further signatures, each with the one output of `serving_default` that it has.
    """
    aliases = _aliases({name for signature in signatures.values() for name in signature.inputs})
    functions = {key: _trace(key, signature, aliases) for key, signature in signatures.items()}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(state, str(folder), functions, options)

    file = folder / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    for node in nodes(saved.meta_graphs[0].graph_def):
        if node.op in _PYTHON_OPS or (
            "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
        ):
            raise FwfmError(
                f"TF Serving cannot run the model's step {node.name!r}: it needs Python or XLA."
            )
    if aliases or regress:
        _restore_names(saved.meta_graphs[0], {alias: name for name, alias in aliases.items()})
        _add_regress(saved.meta_graphs[0].signature_def, regress)
        file.write_bytes(saved.SerializeToString())
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # optional, and now out of date


def nodes(graph: Any) -> Iterator[Any]:
    """Yields every op of a GraphDef, including those inside its functions."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


@contextlib.contextmanager
def plain_path(version: Location) -> Iterator[Path]:
    """Gives a local path to a version, or a link if TensorFlow would take the path for a glob."""
    with files.local_source(version) as folder:
        if not re.search(r"[*?[]", str(folder)):
            yield folder
            return
        with tempfile.TemporaryDirectory() as scratch:
            link = Path(scratch, "model")
            link.symlink_to(folder.resolve())
            yield link


class SessionModel:
    """Runs a SavedModel as TF Serving does: in a `tf.compat.v1` session, here on the CPU.

    Args:
        version: the path or URL of one version.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(min_count=1)})
        >>> encoder.adapt({"site": ["a", "b"]})
        >>> version = fk.export(fk.models.LR(encoder.layout), encoder, "session")
        >>> with fk.serving.SessionModel(version) as session:
        ...     session.run("columns", {"site": ["a", "c"]})["outputs"].shape
        (2, 1)
    """

    def __init__(self, version: Location) -> None:
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with (
            self.session.graph.as_default(),
            plain_path(version) as folder,
            private.no_deprecation_warnings(),
        ):
            meta_graph = tf.compat.v1.saved_model.load(self.session, ["serve"], str(folder))
        self.signatures = meta_graph.signature_def

    def run(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Runs a signature, and returns its outputs by name."""
        if signature not in self.signatures:
            known = list_names(sorted(name for name in self.signatures if name[:2] != "__"))
            raise InputError(f"The model has no signature {signature!r}. It has {known}.")
        definition = self.signatures[signature]
        if missing := sorted(name for name in definition.inputs if name not in inputs):
            raise InputError(f"The signature {signature!r} also needs {list_names(missing)}.")
        feeds = {tensor.name: inputs[name] for name, tensor in definition.inputs.items()}
        fetches = {name: tensor.name for name, tensor in definition.outputs.items()}
        return self.session.run(fetches, feeds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.session.close()


def _trace(key: str, signature: Signature, aliases: Mapping[str, str]) -> Any:
    def function(*tensors: tf.Tensor) -> Any:
        return dict(signature.function(dict(zip(signature.inputs, tensors, strict=True))))

    function.__name__ = key
    specs = [
        tf.TensorSpec(spec.shape, spec.dtype, name=aliases.get(name, name))
        for name, spec in signature.inputs.items()
    ]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def _aliases(names: set[str]) -> dict[str, str]:
    """Returns substitutes for the input names that TensorFlow would refuse, change or confuse."""
    spellings = collections.Counter(name.lower() for name in names)
    prefix = "input"
    while any(spelling.startswith(prefix + "_") for spelling in spellings):
        prefix += "x"
    return {
        name: f"{prefix}_{number}"
        for number, name in enumerate(sorted(names))
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)
        or keyword.iskeyword(name)
        or name == "self"
        or spellings[name.lower()] > 1
    }


def _add_regress(definitions: Any, outputs: Mapping[str, str]) -> None:
    """Adds signatures that point into `serving_default`, so that the graph does not grow."""
    default = definitions["serving_default"]
    for key, output in outputs.items():
        definitions[key].method_name = tf.saved_model.REGRESS_METHOD_NAME
        definitions[key].inputs["inputs"].CopyFrom(default.inputs["inputs"])
        definitions[key].outputs[OUTPUTS].CopyFrom(default.outputs[output])


def _restore_names(meta_graph: Any, names: Mapping[str, str]) -> None:
    for definition in meta_graph.signature_def.values():
        for alias in names.keys() & set(definition.inputs):
            definition.inputs[names[alias]].CopyFrom(definition.inputs[alias])
            del definition.inputs[alias]
    # What `tf.saved_model.load` reads instead.
    for node in meta_graph.object_graph_def.nodes:
        if node.HasField("bare_concrete_function"):
            keywords = node.bare_concrete_function.argument_keywords
            keywords[:] = [names.get(alias, alias) for alias in keywords]
