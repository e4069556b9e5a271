"""Calls to `scipy.linalg.cython_blas`."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from cofipoints.models.linear.linalg import blas


@pytest.mark.parametrize(
    ("c_type", "expected_type"),
    [("int", np.int32), ("int64_t", np.int64), ("__pyx_t_5scipy_blas_int", np.int64)],
)
def test_subtract_product_passes_integers_of_capsule_signature(c_type, expected_type, monkeypatch):
    signature = f"void (char *, char *, {c_type} *, {c_type} *, double *, {c_type} *)"
    actual_integers = []

    def record_integers(*addresses):
        for index in (2, 3, 4, 7, 9, 12):  # m, n, k and the three leading dimensions
            content = ctypes.string_at(addresses[index], np.dtype(expected_type).itemsize)
            actual_integers.append(np.frombuffer(content, expected_type)[0])

    monkeypatch.setattr(blas, "cython_blas", SimpleNamespace(__pyx_capi__={"dgemm": signature}))
    monkeypatch.setattr(blas, "_get_integer_type", blas._get_integer_type.__wrapped__)
    monkeypatch.setattr(blas, "_get_routine", lambda *_: record_integers)
    blas.subtract_product(np.zeros((2, 3)), np.zeros((2, 5)), np.zeros((3, 5)))
    assert blas._get_integer_type() == expected_type
    assert actual_integers == [3, 2, 5, 5, 5, 3]
