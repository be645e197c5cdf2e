import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import ctc_op
from ctc_op import plot, reference
from tests.contract import an_alignment
from tests.text.test_align import LETTERS, said

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_the_shade_is_each_labels_occupancy_and_the_line_is_the_best_path(rng):
    scores, labels = rng.standard_normal((30, 5)), np.array([1, 3, 3, 1, 4])
    ax = plot.alignment(scores, labels, frame_seconds=0.5)
    shade = ax.images[0].get_array()
    _, gradient = ctc_op.ctc_loss_and_grad(scores, labels, from_logits=False, unnormalized=True)
    for label in set(labels):
        np.testing.assert_allclose(
            shade[labels == label].sum(axis=0), -gradient[:, label], atol=1e-9
        )
    spans = ctc_op.forced_align(scores, labels).spans
    corners = [[t / 2, row] for row, span in enumerate(spans) for t in (span.start, span.end)]
    assert ax.lines[0].get_xydata().tolist() == corners
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list("13314")


def test_a_lattice_of_many_segments_is_shaded_as_the_reference_says(rng):
    scores, labels = rng.standard_normal((1100, 5), np.float32), rng.integers(1, 5, 300)
    _, expected = reference.state_occupancy(scores.astype(np.float64), labels, 0)
    shade = plot.alignment(scores, labels).images[0].get_array()
    np.testing.assert_allclose(shade, expected[:, 1::2].T, atol=1e-5)


def test_a_long_transcript_is_marked_by_words_that_do_not_collide(rng):
    labels = np.tile([2, 3, 3, 2, 1], 30)
    scores = 8 * np.eye(4)[an_alignment(labels, 400, rng)]
    ax = plot.alignment(scores, labels, vocabulary="-|no")
    ax.figure.canvas.draw()
    ticks = ax.get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["noon"] * 30
    assert not ticks[0].get_window_extent().overlaps(ticks[1].get_window_extent())


@pytest.mark.parametrize("silence", [0, 2000])
def test_a_text_is_drawn_on_its_own_path_and_other_speech_is_grey(silence):
    logits = said("_" * silence + "FIRST|WHAT|IS|THAT|THEN|SECOND", LETTERS)
    found = ctc_op.align_text(logits, "First. Second.", LETTERS, frame_seconds=0.02)
    ax = plot.text_alignment(logits, found)
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["First.", "Second."]
    assert list(ax.get_yticks()) == [0, 5]
    times = ax.lines[0].get_xdata()
    assert times[[0, 9]] == pytest.approx(found.words[0][2:4])
    [grey] = ax.patches
    assert (grey.get_x(), grey.get_x() + grey.get_width()) == pytest.approx(found.untranscribed[0])
    first = round(ax.get_xlim()[0] / 0.02)
    shaded = first + ax.images[0].get_array().argmax(axis=1)
    np.testing.assert_array_equal(shaded, np.flatnonzero(found.path))
    with pytest.raises(ValueError, match="for these logits"):
        plot.text_alignment(logits[1:], found)


def test_a_text_is_drawn_with_the_blank_that_it_was_aligned_with():
    logits = 9 * np.eye(4)[[3, 0, 3, 1, 3, 2]]
    ax = plot.text_alignment(logits, ctc_op.align_text(logits, "a b", ["a", "|", "b", "[PAD]"]))
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a", "b"]
    assert list(ax.lines[0].get_xdata()) == [1, 2, 5, 6]


def test_it_draws_into_given_axes():
    _, ax = pyplot.subplots()
    assert plot.alignment([[0.0, 1], [1, 0]], [1], ax=ax) is ax
    assert len(ax.images) == 1


@pytest.mark.parametrize(
    ("shape", "labels", "pattern"),
    [
        ((3, 1, 2), [1], "one utterance"),
        ((3, 2), [], "no labels"),
        ((9000, 2), [1] * 2000, "too much"),
    ],
)
def test_what_cannot_be_drawn_is_refused(shape, labels, pattern):
    with pytest.raises(ValueError, match=pattern):
        plot.alignment(np.zeros(shape), labels)
