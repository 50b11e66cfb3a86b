import itertools

import numpy as np
import pyarrow as pa
import pytest

import fwfm_keras as fk
from fwfm_keras.training import Rows, record_file

COUNT = 20_000


@pytest.fixture
def numbered(monkeypatch):
    """A sorted log whose label is the row's number, many times the size of the buffer."""
    monkeypatch.setattr(record_file, "BLOCK_BYTES", 128)
    monkeypatch.setattr(record_file, "BUFFER_BYTES", 2**14)
    monkeypatch.setattr("fwfm_keras.data.tensors._CELLS_AT_ONCE", 2000)
    data = {"train": "unread", "label": "y", "weight": "w"}
    fields = {"site": fk.Categorical()}
    config = fk.config.parse({"name": "a", "data": data, "fields": fields})
    number = np.arange(COUNT, dtype="float32")
    table = pa.table({"site": (np.arange(COUNT) % 2).astype(str), "y": number, "w": 2 * number})
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(table)
    return Rows(config, encoder, table.to_batches(500))


def test_a_pass_has_each_row_once_with_its_own_columns(numbered):
    endless = numbered.batches(250, np.random.default_rng(0))
    for batches in (list(numbered.batches(333)), list(itertools.islice(endless, 80))):
        ids, labels, weights = (
            np.concatenate(column) for column in list(zip(*batches, strict=True))[:3]
        )
        np.testing.assert_array_equal(np.sort(labels), np.arange(COUNT))
        np.testing.assert_array_equal(weights, 2 * labels)
        expected = numbered.encoder.encode({"site": labels.astype(int) % 2})
        np.testing.assert_array_equal(ids, expected)


def test_each_batch_of_a_sorted_log_looks_like_the_whole(numbered):
    batches = list(itertools.islice(numbered.batches(250, np.random.default_rng(0)), 160))
    assert all(abs(batch.labels.mean() / COUNT - 0.5) < 0.12 for batch in batches)
    assert not np.array_equal(batches[0].labels, batches[80].labels)


def test_weighted_non_clicks_train_as_down_sampled_ones():
    data = {"train": "unread", "label": "y", "weight": "w"}
    config = fk.config.parse({"name": "a", "data": data, "fields": {"site": fk.Categorical()}})
    table = pa.table({"site": list("abcde"), "y": [1.0, 1, 0, 0, 0], "w": [1.0, 3, 20, 40, 60]})
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(table)
    train = Rows(config, encoder, table.to_batches(), training=True)
    assert train.keep_negatives == pytest.approx(1 / 20)
    assert (train.label_mean, train.mean_weight) == pytest.approx((0.4, 2))
    assert sorted(next(train.batches(5)).weights) == pytest.approx([1, 1, 2, 3, 3])
    measured = Rows(config, encoder, table.to_batches())
    assert (measured.keep_negatives, measured.label_mean) == pytest.approx((1, 4 / 124))
