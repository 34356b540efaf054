import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from textcls_spark import jit


def get_corner_and_cell(matrix, row, column):
    return matrix[0][-1], matrix[row, column]


def test_kernels_wrap_only_constant_negative_indices():
    bounds_checked_kernel = numba.njit(**jit._OPTIONS, boundscheck=True)(get_corner_and_cell)
    matrix = np.arange(6).reshape(2, 3)
    assert bounds_checked_kernel(matrix, 1, 0) == (2, 3)
    with pytest.raises(IndexError):
        bounds_checked_kernel(matrix, 1, -1)


def test_user_numba_code_still_wraps_negative_indices():
    assert numba.njit(get_corner_and_cell)(np.arange(6).reshape(2, 3), 1, -1) == (2, 5)


def allocate_array():
    return np.zeros(3)


def test_a_kernel_has_no_reference_counting_runtime():
    assert numba.njit(allocate_array)().tolist() == [0, 0, 0]
    with pytest.raises((numba.TypingError, RuntimeError)):
        numba.njit(**jit._OPTIONS)(allocate_array)()


def test_compilation_is_logged_and_an_unwritable_cache_causes_recompilation(tmp_path):
    program = """
import logging, os, shutil, sys
from textcls_spark.text import hashing, strings
if sys.argv[1] == "broken":
    shutil.rmtree(directory := os.environ["NUMBA_CACHE_DIR"])
    open(directory, "w").close()
print(hashing.hash_strings(strings.StringArray.from_texts(["Spark"])))
"""
    variables = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    results = [
        subprocess.run(
            [sys.executable, "-c", program, state], env=variables, capture_output=True, text=True
        )
        for state in ("empty", "filled", "broken")
    ]
    assert [result.stdout for result in results] == ["[-4294468057691064905]\n"] * 3
    assert [result.stderr.count("Compiling kernels") for result in results] == [1, 0, 1]
