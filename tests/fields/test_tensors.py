"""The encoder on tensors: in `dataset.map`, in `adapt`, and as a Keras layer."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk

Dataset = tf.data.Dataset
FIELDS = {
    "site": fk.Categorical(1),
    "ad": fk.Categorical(1),
    "user": fk.Hashed(1000),
    "price": fk.Numeric(),
    "history": fk.MultiCategorical(share="ad"),
    "image": fk.Vector(),
    "position": fk.Categorical(1, bias=True),
    "site_ad": fk.Cross(of=["site", "ad"]),
    "seen": fk.TargetStats(of=["ad"], label="click"),
}


def adapt(data, fields=FIELDS, **options):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(data, **options)
    return encoder


@pytest.fixture(scope="module")
def log():
    random, rows = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "site": random.choice(["a", "b", " é", "7.0", ""], rows),
            "ad": random.integers(1, 8, rows),
            "user": random.integers(2**60, size=rows),
            "price": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "history": [random.integers(1, 9, n).tolist() for n in random.integers(4, size=rows)],
            "image": random.normal(size=(rows, 3)).tolist(),
            "position": random.integers(3, size=rows),
            "click": random.integers(2, size=rows),
        }
    )


@pytest.fixture(scope="module")
def encoder(log):
    return adapt(log)


@pytest.fixture(scope="module")
def features(log):
    plain = {name: tf.constant(np.array(log[name].tolist())) for name in log if name != "history"}
    return plain | {"history": tf.ragged.constant(log["history"].tolist(), tf.int64)}


def assert_same(found, expected):
    tf.nest.map_structure(np.testing.assert_array_equal, found, expected)


def joined(batches):
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)


def random_column(random, dtype):
    if dtype in (bool, np.int8, np.int32, np.int64, np.uint64):
        return random.integers(-(2**62), 2**62, 200).astype(dtype)
    numbers = random.normal(size=200) * 10.0 ** random.integers(-6, 3, 200)
    numbers[:80] = [round(number, at % 3) for at, number in enumerate(numbers[:80])]
    numbers[80:85] = np.nan, -0.0, 1000, 0.1, 1e-5
    if dtype is str:
        return np.array([*map(str, numbers), "", " 7.0 ", "NULL", "1e3"])
    return numbers.astype(dtype)


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64, str]
)
def test_a_tensor_of_any_type_gives_the_ids_of_its_array(dtype):
    fields = {
        "token": fk.Categorical(1),
        "hashed": fk.Hashed(10**6),
        "list": fk.MultiCategorical(min_count=1),
        "number": fk.Numeric(),
        "cross": fk.Cross(of=["token", "number"], min_count=1),
    }
    column = random_column(np.random.default_rng(0), dtype)
    rows = dict.fromkeys(("token", "hashed", "list", "number"), column)
    encoder = adapt({name: values[::2] for name, values in rows.items()}, fields)
    assert_same(encoder(rows), encoder.encode(rows))
    assert_same(encoder({key: own[:, None] for key, own in rows.items()}), encoder.encode(rows))


def test_a_graph_reads_float_ids_and_times_with_blanks():
    rows = {"id": np.float32([7, 0.1, np.nan]), "time": np.array([1.7e9, 1.8e9 + 0.5, np.nan])}
    fields, dataset = {"id": fk.Categorical(1), "time": fk.Timestamp()}, Dataset.from_tensors(rows)
    encoder = adapt(dataset, fields)
    assert encoder.fitted == adapt(rows, fields).fitted
    assert_same(dataset.map(encoder).get_single_element(), encoder.encode(rows))


def test_map_takes_batches_or_rows_and_passes_on_labels_and_weights(encoder, log, features):
    rows = Dataset.from_tensor_slices((features, log["click"], log["position"]))
    expected = (encoder.encode(log), log["click"].to_numpy(), log["position"].to_numpy())
    assert_same(joined(rows.batch(25).map(encoder)), expected)
    assert_same(joined(rows.map(encoder).batch(25)), expected)


def test_lists_may_be_sparse_or_padded_and_hold_text(encoder, log, features):
    lists, expected = features["history"], encoder.encode(log)
    texts = tf.strings.as_string(lists)
    for history in (lists.to_sparse(), texts, texts.to_tensor("")):
        assert_same(encoder(features | {"history": history}), expected)
    padded = features | {"history": lists.to_tensor(0)}
    assert_same(encoder(padded, padding=0), expected)
    assert_same(adapt(Dataset.from_tensors(padded), padding=0).encode(log), expected)
    with pytest.raises(fk.InputError, match=r"'history'.*padding=0"):
        encoder(padded)


@pytest.mark.parametrize("form", [dict, Dataset.from_tensors])
def test_the_padding_that_adapt_was_given_is_no_item_anywhere(form):
    fields, lists = {"seen": fk.MultiCategorical(min_count=1)}, [[5], [5, 6], [], [6, 7, 7]]
    padded = {"seen": np.array([own + [0] * (5 - len(own)) for own in lists])}
    expected = adapt({"seen": lists}, fields).encode({"seen": lists})
    encoder = fk.FieldEncoder.from_json(adapt(form(padded), fields, padding=0).to_json())
    assert_same(encoder.encode(form(padded)), expected)
    assert_same(encoder(padded), expected)
    # An export applies these rules to a request's text.
    assert_same(
        encoder.rules({"seen": tf.constant(["5|0", "[5, 6, 0]", "0.0", "6|7|7"])}), expected
    )
    assert encoder.coverage(form(padded)).loc["seen"].tolist() == [0.25, 0, 0]


def test_a_row_of_nothing_but_lists_is_known_by_its_label():
    encoder = adapt({"tags": ["a|b"]}, {"tags": fk.MultiCategorical(min_count=1)})
    tags = {"tags": tf.constant(["a", "b"])}
    assert encoder(tags, tf.constant(1))[0]["ids"].numpy().tolist() == [2, 3]
    assert encoder(tags, tf.constant([1, 0]))[0]["ids"].numpy().tolist() == [[2, 0], [3, 0]]


def test_an_empty_sparse_cell_is_a_blank(encoder, log, features):
    rows, blanks = log[:2], {"ad": [3, None], "price": [None, 1.5], "image": [None, [1, 2, 3]]}
    sparse = {"ad": [[3], []], "price": [[], [1.5]], "image": [[], [1, 2, 3]]}
    sparse = {name: tf.ragged.constant(own).to_sparse() for name, own in sparse.items()}
    found = encoder({name: own[:2] for name, own in features.items()} | sparse)
    assert_same(found, encoder.encode(rows.assign(**blanks)))


def test_a_bias_column_may_be_absent_and_changes_no_other_field(encoder, log, features):
    assert set(encoder.columns) - set(encoder.serving_columns) == {"position"}
    expected = encoder.encode(log)
    expected["ids"][:, encoder.slots["position"]] = fk.fields.MISSING
    without = log.drop(columns="position")
    assert_same(encoder.encode(without), expected)
    assert_same(encoder({name: features[name] for name in without}), expected)
    assert encoder.coverage([log, without]).loc["position", "blank"] == 0.5
    with pytest.raises(fk.InputError, match=r"'pair' reads 'position'"):
        fk.FieldEncoder(FIELDS | {"pair": fk.TargetStats(of=["ad", "position"], label="click")})


def test_row_keys_name_the_rows_of_shared_and_unshared_tables(encoder):
    layout, linear = encoder.layout, encoder.layout.unshared()
    shared, own = encoder.row_keys(), encoder.row_keys(linear)
    assert (len(set(shared)), len(set(own))) == (layout.num_rows, linear.num_rows)
    tokens = shared[layout.rows("history")]
    assert {name for name, _ in tokens} == {"ad"}
    assert own[linear.rows("history")] == [("history", token) for _, token in tokens]


def test_adapt_takes_datasets_with_or_without_labels_and_batches(encoder, log, features):
    inputs = {name: own for name, own in features.items() if name != "click"}
    pairs = Dataset.from_tensor_slices((inputs, log["click"].astype("float32")))
    named = pairs.batch(7).map(lambda row, label: (row, {"click": label[:, None]}))
    for dataset in (Dataset.from_tensor_slices(features), pairs, named):
        assert adapt(dataset).fitted == encoder.fitted
    unnamed = adapt(pairs, FIELDS | {"seen": fk.TargetStats(of=["ad"])})
    assert_same(unnamed.encode(pairs), encoder.encode(log))


def test_a_datasets_weights_count_only_if_they_are_asked_for():
    rows = Dataset.from_tensor_slices(({"x": ["a", "b"]}, [0, 1], [1.0, 2.0]))
    fields = {"x": fk.Categorical(2)}
    assert adapt(rows, fields).fitted[0].tokens == []
    assert adapt(rows, fields, weight="sample_weight").fitted[0].tokens == ["b"]


def test_a_csv_dataset_gives_what_the_dataframe_does(encoder, log, tmp_path):
    log.to_csv(path := str(tmp_path / "log.csv"), index=False)
    blank = tf.constant([np.nan], tf.float64)
    types = ["", tf.int32, tf.int64, blank, "", "", tf.int32, tf.int32]
    options = {"column_defaults": types, "label_name": "click", "shuffle": False}
    dataset = tf.data.experimental.make_csv_dataset(path, 16, num_epochs=1, **options)
    assert_same(joined(dataset.map(encoder))[0], encoder.encode(log))
    assert_same(adapt(dataset).encode(log), encoder.encode(log))
    endless = tf.data.experimental.make_csv_dataset(path, 16, **options)
    for repeated in (endless, endless.unbatch().filter(lambda row, label: label > 0)):
        with pytest.raises(fk.InputError, match="repeats forever"):
            adapt(repeated)
    assert adapt(endless.unbatch().take(len(log))).layout == encoder.layout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ad": tf.fill([60], 3e7)}, "`ad` has a float too large"),
        ({"ad": tf.ones([60, 2])}, "'ad' has several values"),
        ({"ad": tf.ragged.constant([[1, 2]] * 60)}, "`ad` has several values"),
        ({"ad": tf.ones([2])}, "differ in length.*'ad' has 2"),
        ({"ad": tf.ones([60, 1, 1])}, "'ad' has the shape"),
        ({"ad": [[1], [1, 2]]}, "'ad' cannot become a tensor"),
        ({"history": tf.constant([["a|b", "c"]] * 60)}, "`history`.*separator"),
        ({"image": tf.ones([60, 2])}, r"'image' needs the shape \(rows, 3\)"),
        ({"image": tf.fill([60], "1 2")}, "`image` has a vector of the wrong length"),
    ],
)
def test_bad_tensors_are_refused(encoder, features, change, message):
    with pytest.raises((fk.InputError, tf.errors.InvalidArgumentError), match=message):
        encoder(features | change)


def test_misuse_is_explained(encoder, log):
    with pytest.raises(fk.InputError, match=r"DataFrame.*encoder\.encode"):
        encoder(log)
    with pytest.raises(fk.InputError, match="dict of tensors"):
        adapt(Dataset.range(3))
    with pytest.raises(fk.InputError, match="not UTF-8"):
        adapt(Dataset.from_tensors({"x": [b"\xff"]}), {"x": fk.Categorical()})
    with pytest.raises(fk.InputError, match="no column 'ad'"):
        fk.EncoderLayer(encoder)({"site": keras.Input((), dtype="string")})


def test_a_model_on_raw_inputs_trains_saves_and_exports(log, features, tmp_path):
    encoder = adapt(log, {name: FIELDS[name] for name in ("site", "ad", "price")})
    batch = {name: features[name] for name in encoder.columns}
    raw = {
        name: keras.Input(own.shape[1:], dtype=own.dtype.name, name=name)
        for name, own in batch.items()
    }
    inner = fk.models.FwFM(encoder.layout, 4)
    model = keras.Model(raw, inner(fk.EncoderLayer(encoder)(raw)))
    with pytest.warns(UserWarning, match="jit_compile"):
        model.compile("adam", "binary_crossentropy", jit_compile=True)
    model.fit(Dataset.from_tensors((batch, features["click"])), shuffle=False, verbose=0)
    expected = inner(encoder.encode(log))

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_allclose(loaded(batch), expected, atol=1e-6)
    loaded.export(tmp_path / "export", verbose=False)
    served = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_allclose(served.serve(batch), expected, atol=1e-6)
