"""A warm start remembers the tokens that its new rows lack, for a set time."""

import numpy as np
import pytest

import fwfm_keras as fk


def nights(field, *columns):
    """Yields each night's encoder, adapted from the one before."""
    base = None
    for column in columns:
        encoder = fk.FieldEncoder({"x": field})
        encoder.adapt({"x": list(column)}, base=base)
        yield (base := encoder)


def vocabularies(field, *columns):
    return ["".join(encoder.fitted[0].tokens) for encoder in nights(field, *columns)]


@pytest.mark.parametrize("kind", [fk.Categorical, fk.MultiCategorical])
def test_an_absent_or_rare_token_is_kept_for_a_set_time(kind):
    found = vocabularies(kind(keep_absent=2), "aabbcc", "ccbz", "cccaa", "cccc", "ccccc", "cc")
    assert found == ["abc", "cba", "cab", "ca", "ca", "c"]


def test_the_same_rows_again_age_no_token():
    found = vocabularies(fk.Categorical(keep_absent=1), "aa", "bb", "bb", "bb", "cc")
    assert found == ["a", "ba", "ba", "ba", "cb"]


def test_the_longest_absent_token_is_the_first_to_make_room():
    assert vocabularies(fk.Categorical(max_size=2), "aa", "bb", "cc") == ["a", "ba", "cb"]


def test_a_token_keeps_the_spelling_that_names_its_embedding():
    found = vocabularies(fk.Categorical(1), ["True", "False"], ["1", "0", "0"])
    assert found == ["FalseTrue", "FalseTrue"]


def test_counts_and_a_saved_base_give_the_same_encoder(tmp_path):
    _, second, third = nights(fk.Categorical(), "aabb", "bb", "cc")
    second.save(tmp_path / "encoder.json")
    counts = fk.fields.count_table(
        third.fields, fk.data.to_batches({"x": ["c"] * 2}, third.columns)
    )
    base = fk.FieldEncoder.load(tmp_path / "encoder.json")
    assert fk.FieldEncoder.from_counts(third.fields, counts, base).fitted == third.fitted


def test_an_embedding_outlasts_the_l2_penalty_of_its_absence():
    columns, before, scores = ["ab" * 8, "bb" * 8, "ab" * 8], None, []
    for encoder, column in zip(nights(fk.Categorical(), *columns), columns, strict=True):
        model = fk.models.LR(encoder.layout)
        model.compile(
            fk.optimizers.SparseAdagrad(0.5, l2=1e-3), "binary_crossentropy", run_eagerly=True
        )
        if before:
            fk.warm_start(model, encoder, *before)
        labels = np.array([token == "a" for token in column], "float32")
        model.train_on_batch(encoder.encode({"x": list(column)}), labels)
        if "a" not in column:  # a long night
            model.optimizer.variables[0].assign_add(100_000)
        [table] = fk.models.transfer.tables(model)
        scores.append(table.embeddings.numpy()[encoder.row_keys().index(("x", "a")), 0])
        before = model, encoder
    assert 0 < scores[0] == scores[1] < scores[2]
