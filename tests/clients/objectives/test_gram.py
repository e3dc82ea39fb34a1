import numpy as np
import pytest
from scipy import sparse

from clients.objectives.linear import gram


@pytest.mark.parametrize("density", [0.02, 0.5, 1])
def test_sparse_and_dense_tables_give_the_sum_of_outer_products(density, monkeypatch):
    monkeypatch.setattr(gram, "_VALUES_AT_ONCE", 100)  # the last piece is a short one
    random = np.random.default_rng(0)
    X = sparse.random_array((103, 12), density=density, rng=random, format="csr")
    weights = random.normal(size=103)
    expected = sum(w * np.outer(row, row) for w, row in zip(weights, X.toarray(), strict=True))
    np.testing.assert_allclose(gram.gram(X, weights), expected, rtol=1e-12, atol=1e-14)
