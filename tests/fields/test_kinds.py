"""A kind that is defined here, and nowhere in the package, works wherever the others do."""

import collections
import json
from typing import Literal

import numpy as np
import pyarrow as pa
import pydantic
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.data.tensors import to_arrow
from fwfm_keras.fields import FIRST_ID, MISSING, Encoded, Fitted, Kind, Part, base, tally

ROWS = {"query": ["a", "abc", "", "abcde", "ab"], "site": list("xxyyy")}


@pydantic.dataclasses.dataclass(frozen=True)
class Length(Kind):
    step: pydantic.PositiveInt = 1
    kind: Literal["length"] = "length"

    def keys(self, column):
        return tf.strings.length(column) // self.step, tf.range(tf.size(column))


@pytest.fixture
def length_kind():
    class FittedLength(Fitted):
        field: Length
        longest: int

        @classmethod
        def learn(cls, name, field, counts):
            return cls(name=name, field=field, longest=max(map(int, counts["key"].to_pylist())))

        @classmethod
        def encode(cls, group, raw, lookup):
            steps = tf.strings.length(raw) // [member.field.step for member in group]
            ids = FIRST_ID + tf.minimum(steps, [member.longest for member in group])
            return Encoded(tf.where(raw == "", MISSING, ids))

        def parts(self):
            return [Part(self.name, self.longest + 1)]

        def labels(self, part):
            return [str(n) for n in range(part.size)]

        def samples(self):
            return ["a", "abc"]

    yield
    base.KINDS.pop("length", None)
    base._any_kind.cache_clear()


@pytest.fixture
def encoder(length_kind):
    encoder = fk.FieldEncoder({"query": Length(2), "site": fk.Categorical()})
    encoder.adapt(ROWS)
    return encoder


def configuration(field):
    data = {"train": "log.csv", "label": "click"}
    return fk.config.parse({"name": "ads", "data": data, "fields": {"query": field}})


def test_a_new_kind_adapts_encodes_and_is_saved(encoder, tmp_path):
    encoder.save(tmp_path / "encoder.json")
    loaded = fk.FieldEncoder.load(tmp_path / "encoder.json")
    assert loaded.fitted == encoder.fitted
    ids = loaded.encode({"query": ["a", "abc", "a" * 99, ""], "site": list("xyzx")})
    assert ids.tolist() == [[2, 3], [3, 2], [4, 0], [1, 3]]
    assert loaded.coverage(ROWS).loc["query"].to_dict() == {"blank": 0.2, "unseen": 0, "cut": 0}


def test_a_new_kind_that_would_ignore_bias_is_refused(length_kind):
    @pydantic.dataclasses.dataclass(frozen=True)
    class Biased(fk.fields.ColumnKind):
        kind: Literal["biased"] = "biased"

    with pytest.raises(ValueError, match="ignores `bias`"):
        base.KINDS["length"].model_construct(name="x", field=Biased(bias=True), longest=1)


def test_a_new_kind_is_counted_in_a_graph(encoder):
    columns = {name: tf.constant(values) for name, values in ROWS.items()}
    counts = collections.Counter(fk.fields.count_keys(encoder.fields, columns).numpy())
    assert fk.FieldEncoder.from_counts(encoder.fields, counts).fitted == encoder.fitted


def test_a_new_kind_is_configured(encoder):
    config = configuration({"kind": "length", "step": 2})
    assert config.fields == {"query": Length(2)}
    assert fk.config.parse(json.loads(config.model_dump_json())) == config
    with pytest.raises(fk.InputError, match=r"fields\.query\.stp: unknown key.*`step`"):
        configuration({"kind": "length", "stp": 2})
    with pytest.raises(fk.InputError, match=r"unknown kind 'size'.*'length'"):
        configuration({"kind": "size"})


def test_a_new_kind_is_exported(encoder, tmp_path):
    model = fk.models.FM(encoder.layout)
    model.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in model.weights])
    fk.export(model, encoder, tmp_path / "ads")
    served = tf.saved_model.load(tmp_path / "ads" / "1")
    (scores,) = served.signatures["columns"](**{n: tf.constant(ROWS[n]) for n in ROWS}).values()
    np.testing.assert_allclose(np.ravel(scores), np.ravel(model(encoder.encode(ROWS))), atol=1e-6)
    assert fk.serving.load(tmp_path / "ads").encoder.fitted == encoder.fitted


def test_a_file_with_an_unknown_kind_says_what_to_import(encoder, tmp_path):
    encoder.save(tmp_path / "encoder.json")
    del base.KINDS["length"]
    with pytest.raises(fk.InputError, match=r"unknown kind 'length'\. Import"):
        fk.FieldEncoder.load(tmp_path / "encoder.json")


def test_a_kind_cannot_take_the_name_of_another():
    with pytest.raises(fk.InputError, match="'hashed' is already defined"):

        class Other(Fitted):
            field: fk.Hashed


def test_a_declaration_refuses_unknown_settings():
    with pytest.raises(pydantic.ValidationError, match="bucket"):
        fk.Hashed(bucket=3)


def test_counts_are_merged_as_they_stream(monkeypatch):
    monkeypatch.setattr(tally, "_MERGE_AFTER", 0)
    tables = (pa.table({"count": [1, n], "key": ["a", f"k{n % 2}"]}) for n in range(100))
    merged = fk.fields.merge_counts(tables).sort_by("key")
    assert merged.to_pydict() == {"key": ["a", "k0", "k1"], "count": [100, 2450, 2500]}
    assert len(fk.fields.merge_counts([])) == 0
    with pytest.raises(fk.InputError, match="no rows"):
        fk.FieldEncoder.from_counts({"x": fk.Categorical()}, fk.fields.merge_counts([]))


@pytest.mark.parametrize("texts", [[], [""], ["é", "", "nul\0", "广告"]])
def test_strings_reach_arrow_whole(texts):
    assert to_arrow(tf.constant(texts, tf.string)).equals(pa.array(texts, pa.string()))
