import numpy as np

import fwfm_keras as fk
from fwfm_keras.models.reference import Reference


def test_the_order_of_rows_does_not_make_a_field_decide_another():
    layout = fk.FieldLayout({"hour": 6, "ad": 40, "user": 1000, "advertiser": 6})
    ids = np.random.default_rng(0).integers(2, layout.sizes, (8000, 4))
    ids[:, 3] = 2 + ids[:, 1] % 4
    for rows in (ids, ids[np.argsort(ids[:, 0])]):
        assert Reference.of_rows(layout, rows).nested == ((1, 3),)
