import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from textcls_spark.training.components import find_components


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_components_equal_scipys(edges):
    first, second = np.array(edges, int).reshape(-1, 2).T
    graph = coo_matrix((np.ones(len(edges)), (first, second)), (30, 30))
    _, labels = connected_components(graph, directed=False)
    expected = np.unique(labels, return_index=True)[1][labels]
    assert find_components(30, first, second).tolist() == expected.tolist()
