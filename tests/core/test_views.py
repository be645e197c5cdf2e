import numpy as np
import pytest

from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of

GRID = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [GRID, GRID[1:, ::-1, 2], GRID[:0], np.broadcast_to(GRID[1], (5, 3, 4)), np.ma.array(GRID[1])],
    ids=["dense", "strided", "empty", "read-only", "subclass"],
)
def test_the_address_is_the_one_that_numpy_reports(array):
    assert address_of(array) == array.__array_interface__["data"][0]


def test_a_struct_gets_the_named_fields_and_zeros():
    batch = struct_maker("ctc_op_batch")(scores=2**63, dtype=3, blank=-1)
    assert (batch.scores, batch.dtype, batch.blank) == (2**63, 3, -1)
    assert (batch.frames, batch.log_probabilities, batch.delay_penalty) == (0, 0, 0)
