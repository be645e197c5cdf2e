import pytest

from ctc_op.speech import spell


@pytest.mark.parametrize(
    ("vocabulary", "expected"),
    [
        (["_", *"|'AEFCIST"], "I T ' S | C A F E |"),
        (["▁it", "'", "s", "▁ca", "fé", "▁", "<blk>"], "▁it ' s ▁ca fé"),
    ],
)
def test_a_text_is_spelled_as_the_model_writes(vocabulary, expected):
    assert [vocabulary[c] for c in spell("It\u2019s \u2014 café!", vocabulary)] == expected.split()


def test_what_is_said_but_cannot_be_spelled_is_named():
    with pytest.raises(ValueError, match=r"no token for '\$', '5', '♣';"):
        spell("a $5 ♣", "_|a")
