import gc

import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.search import changes
from fwfm_keras.search.encoded import Encoded, encode


@pytest.mark.parametrize(
    "changed",
    [
        {"fields.tags": None, "fields.user": {"min_count": 5}},
        {"fields.when": None, "fields.user": None},
        {"fields.tags": None, "fields.price": None},
    ],
)
def test_narrowed_rows_are_those_that_the_other_fields_would_encode(changed, tmp_path):
    random = np.random.default_rng(0)
    log = fk.data.generate_clicks(400, num_fields=2).assign(
        tags=random.choice(["a|b", "b", ""], 400),
        when=random.integers(1_600_000_000, 1_700_000_000, 400),
        user=random.zipf(1.3, 400),
        price=random.random(400),
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    fields = {"tags": fk.MultiCategorical(), "when": fk.Timestamp(), "site": fk.Categorical()}
    fields |= {"user": fk.Categorical(), "price": fk.Numeric()}
    data = {"train": tmp_path / "log.csv", "label": "click"}
    config = fk.config.Config(name="ads", data=data, fields=fields)
    read, other = fk.data.ClickLog(config).batches, changes.apply(config, changed)

    narrowed = Encoded(*encode(config, read)).narrowed(other.fields)
    gc.collect()  # The views must outlive the rows that they show.
    for view, rows in zip(narrowed, encode(other, read), strict=True):
        assert view.encoder.fitted == rows.encoder.fitted
        np.testing.assert_equal(tuple(next(view.batches(400))), tuple(next(rows.batches(400))))
