import types
import warnings

import numpy as np
import pandas as pd
import pytest
from tensorflow.core.protobuf import saved_model_pb2

import fwfm_keras as fk
from fwfm_keras.serving import graph

# All are years older than TF Serving 2.20, the oldest server that exports are meant for.
ESTABLISHED_OPS = """
Abs Add AddV2 All Any AsString Assert AssignVariableOp BatchMatMulV2 BiasAdd Bitcast BitwiseAnd
BroadcastTo Cast ConcatV2 Const Cumsum DecodeProtoV2 DisableCopyOnRead DivNoNan Equal Exp
ExpandDims Fill Fingerprint Floor FloorDiv FloorMod GatherNd GatherV2 Greater GreaterEqual
HashTableV2 Identity IdentityN If IsNan Less Log1p LogicalAnd LogicalNot LogicalOr
LookupTableFindV2 LookupTableImportV2 LowerBound MatMul Maximum Mean MergeV2Checkpoints Minimum Mul
Neg NoOp NotEqual OnesLike Pack Pad PadV2 ParseExampleV2 PartitionedCall Placeholder Prod Range
ReadVariableOp RealDiv ReduceJoin Relu Reshape ResourceGather RestoreV2 Rsqrt SaveV2 ScatterNd
SegmentMin Select SelectV2 Shape ShardedFilename Sigmoid Sign Size SplitV Square Squeeze
StatefulPartitionedCall StatelessIf StaticRegexFullMatch StaticRegexReplace StopGradient
StridedSlice StringJoin StringLength StringLower StringSplitV2 StringStrip StringToHashBucketFast
StringToNumber Sub Substr Sum Tanh TensorScatterUpdate Tile TopKV2 Transpose Unique Unpack
UnsortedSegmentJoin UnsortedSegmentMax UnsortedSegmentSum UpperBound VarHandleOp VarIsInitializedOp
Where ZerosLike
"""

FIELDS = {
    "site": fk.Categorical(min_count=1),
    "ad": fk.Categorical(min_count=1),
    "price": fk.Numeric(),
    "user": fk.Hashed(20),
    "tags": fk.MultiCategorical(min_count=1),
    "visits": fk.Bucketized(3),
    "when": fk.Timestamp(),
}


@pytest.fixture(scope="session")
def randomized():
    """Gives a model weights that are large enough for every term to matter."""

    def randomize(model):
        random = np.random.default_rng(0)
        for weight in model.trainable_weights:
            weight.assign(random.normal(0, 0.25, weight.shape))
        return model

    return randomize


@pytest.fixture(scope="session")
def rows():
    """Blanks, lists, non-ASCII text, and in the last row values that training did not see."""
    return pd.DataFrame(
        {
            "site": ["secret.example", "广告", "", "7", " 7.0", "unseen"],
            "ad": ["1", "2", "3", "1", "", "99"],
            "price": np.float32([0, 2.5, np.nan, -3, 1e9, 4]),
            "user": ["u1", "é", "", "u1", "u2", "u9"],
            "tags": ["a|b", "", "b", "x\ny|a|a", "0", "new|a|b|0"],
            "visits": np.float32([0, 1, 5, np.nan, 9, -1]),
            "when": ["2024-05-17 09:30", "", "1700000000", "2024-05-18", "NaT", "soon"],
        }
    )


@pytest.fixture(scope="session")
def encoder(rows):
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(rows[:-1])
    return encoder


@pytest.fixture(scope="session")
def items(rows):
    """A catalogue whose key, `ad`, is a field too."""
    return rows[["tags", "ad", "price"]].iloc[[0, 1, 2, 5]].assign(title="not a field")


@pytest.fixture(scope="session")
def exported(encoder, items, rows, randomized, tmp_path_factory):
    """An FwFM with a catalogue, and what `model.predict` says of `rows`."""
    model = randomized(fk.models.FwFM(encoder.layout, 6))
    folder = tmp_path_factory.mktemp("models") / "ads"
    version = fk.export(
        model, encoder, folder, catalog=items, item_key="ad", metrics={"auc": np.float32(0.75)}
    )
    scores = model.predict(encoder.encode(rows), verbose=0)
    return types.SimpleNamespace(model=model, version=version, scores=scores)


@pytest.fixture(scope="session")
def session(exported):
    with fk.serving.SessionModel(exported.version) as session:
        yield session


@pytest.fixture(scope="session")
def small_encoder():
    encoder = fk.FieldEncoder({"a": fk.Categorical(1), "b": fk.Categorical(1)})
    encoder.adapt({"a": ["x", "y"], "b": ["p", "q"]})
    return encoder


@pytest.fixture(scope="session")
def unusual_ops():
    """Finds the ops of an export that TF Serving may not have."""

    def find(version):
        saved = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
        used = {node.op for node in graph.nodes(saved.meta_graphs[0].graph_def)}
        return used - set(ESTABLISHED_OPS.split())

    return find


@pytest.fixture(scope="session")
def ads(randomized, tmp_path_factory):
    """An export of two labels with every kind of role, and the model's served scores of `rows`."""
    random, labels = np.random.default_rng(0), ["click", "购买 / 1st"]
    items = pd.DataFrame({"ad": list("abcd"), "price": np.float32([1, 2.5, np.nan, 7])})
    items["content"] = [[0.0, 1.0], [2.0, -1.0], [np.nan, np.nan], [0.5, 0.5]]
    log = items.sample(200, replace=True, random_state=0).reset_index(drop=True)
    log["site"] = random.choice(["news", "blog", "", "shop"], len(log))
    log["history"] = random.choice(["a|b", "", "d", "c|gone|a"], len(log))
    log["taste"] = random.normal(size=(len(log), 3)).tolist()
    log["position"] = random.choice(["1", "2", "3"], len(log))
    clicks = {label: np.float32(random.random(len(log)) < 0.4) for label in labels}
    fields = {
        "site_ad": fk.Cross(["site", "ad"], min_count=1),
        "position": fk.Categorical(bias=True),
        "ad": fk.Categorical(),
        "seen": fk.TargetStats(["site", "ad"], "click"),
        "history": fk.MultiCategorical(share="ad"),
        "hashed": fk.Cross(["site", "price"], buckets=50),
        "taste": fk.Vector(),
        "content": fk.Vector(),
        "price": fk.Numeric(),
        "band": fk.Bucketized(2, column="price"),
    }
    data = {"train": "log.parquet", "labels": {"click": {}, labels[1]: {"given": "click"}}}
    config = fk.config.parse({"name": "ads", "data": data, "fields": fields})
    encoder = fk.FieldEncoder(fields)
    with warnings.catch_warnings(action="ignore"):  # These rows are too alike to learn from.
        encoder.adapt(log.assign(**clicks))
    model = randomized(fk.models.FwFM(encoder.layout, 4, labels=labels))
    model(encoder.encode(log), training=True)  # The bias field counts its training rows.
    rows, folder = log[:12], tmp_path_factory.mktemp("ads")
    coverage = fk.serving.Coverage.of(encoder, log)
    options = {"catalog": items, "item_key": "ad", "config": config, "coverage": coverage}
    version = fk.export(model, encoder, folder, **options)
    served = model(encoder.for_serving().encode(rows.drop(columns="position")))
    scores = {label: own.numpy().ravel() for label, own in served.items()}
    with fk.serving.SessionModel(version) as session:
        known = {"labels": labels, "log": log, "rows": rows, "items": items, "scores": scores}
        yield types.SimpleNamespace(
            model=model, encoder=encoder, version=version, session=session, **known
        )
