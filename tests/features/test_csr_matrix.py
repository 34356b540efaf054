import numpy as np
from scipy import sparse

from textcls_spark.features.csr_matrix import CsrMatrix


def test_transposing_and_taking_rows_equal_scipys():
    expected = sparse.random(40, 25, 0.1, "csr", np.float32, random_state=0)
    matrix, rows = CsrMatrix.from_matrix(expected), np.array([39, 3, 3, 0])
    transposed = matrix.compute_transpose().to_scipy()
    assert transposed.has_sorted_indices
    assert np.array_equal(transposed.toarray(), expected.T.toarray())
    assert np.array_equal(matrix.take_rows(rows).to_scipy().toarray(), expected[rows].toarray())
