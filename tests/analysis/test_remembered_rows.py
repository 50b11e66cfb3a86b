import keras
import numpy as np
import pandas as pd

import fwfm_keras as fk
from fwfm_keras.analysis import explain


def test_fit_remembers_its_rows_and_files_keep_them(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.choice(list("abc"), (200, 2), p=[0.8, 0.1, 0.1]), columns=["x", "y"])
    encoder = fk.FieldEncoder(dict.fromkeys(rows, fk.Categorical()))
    encoder.adapt(rows)
    ids, model = encoder.encode(rows), fk.models.FM(encoder.layout, 2)
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    model.fit(ids, (rows["x"] == "a").to_numpy(float), verbose=0)
    expected = explain(model, ids, reference=ids)[:3]

    model.save(tmp_path / "model.keras")
    version = fk.export(model, encoder, tmp_path / "export")
    saved, served = keras.saving.load_model(tmp_path / "model.keras"), fk.serving.load(version)
    for same in (model, saved, served.model):
        pd.testing.assert_frame_equal(explain(same, ids[:3]), expected, atol=1e-6)
    with fk.serving.SessionModel(version) as session:
        for term, values in session.run("explain", rows[:3].to_dict("list")).items():
            np.testing.assert_allclose(values.ravel(), np.ravel(expected[term]), atol=1e-5)
