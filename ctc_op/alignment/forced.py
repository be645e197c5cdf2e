"""Forced alignment and soft alignment of known labels, and greedy decoding."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._cached import cached_property
from ctc_op._core import paths
from ctc_op._core.arrays import Array, ManyUtterances, OneUtterance
from ctc_op._core.call import with_threads
from ctc_op._core.diagnostics import warn_infeasible
from ctc_op._core.inputs import Batch, as_scores, make_batch, unlabelled_batch
from ctc_op._core.library import lib
from ctc_op._core.options import Options, make_options
from ctc_op._core.probabilities import read_probabilities
from ctc_op._core.views import view_of
from ctc_op._stored import opened, stored, stored_tuple
from ctc_op.label_graph import with_states
from ctc_op.transcript.words import Word, seconds_per_frame
from ctc_op.vocabulary.vocabulary import VocabularyLike, pieces_of_labels

if TYPE_CHECKING:
    from typing_extensions import Unpack


@stored_tuple
class Span(NamedTuple):
    """One label, its frames `start` to `end - 1`, and its mean probability over them."""

    label: int
    start: int
    end: int
    confidence: float


class Alignment:
    """One utterance's best path. `forced_align` makes these.

    Attributes:
        path: the class at each frame; empty if there is no valid path.
        score: the path's log-probability; -inf if there is none, NaN after NaN or +inf scores.
            Through a `LabelGraph`, it includes the log of the chosen alternatives' weights.
    """

    __module__ = "ctc_op"

    def __init__(self, path: Array, score: float, log_probabilities: Array, blank: int) -> None:
        self.path = path
        self.score = score
        self._log_probabilities = log_probabilities
        self._blank = blank

    @property
    def log_probabilities(self) -> Array:
        """The log-probability of the path's class at each frame.

        They sum to `score`, apart from a graph's weights. A frame in a graph's gap has the blank as
        its class, and the gap's score here.
        """
        return self._log_probabilities

    @cached_property
    def spans(self) -> list[Span]:
        """A span for each label, in order."""
        starts, ends = label_runs(self.path, self._blank)
        on_labels = np.exp(np.where(self.path == self._blank, -np.inf, self.log_probabilities))
        confidences = np.add.reduceat(on_labels, starts) / (ends - starts)
        columns = self.path[starts], starts, ends, confidences
        return list(map(Span, *(column.tolist() for column in columns)))

    def words(
        self,
        vocabulary: VocabularyLike,
        *,
        separator: str | None = None,
        frame_seconds: float = 1.0,
    ) -> list[Word]:
        """The spans grouped into words, with times in seconds.

        Args:
            vocabulary: a `Vocabulary`, or the tokens to make one of.
            separator: as for `Vocabulary`.
            frame_seconds: how long a frame lasts; 0.02 for wav2vec2. By default times are frames.
        """
        seconds = seconds_per_frame(frame_seconds)
        labels = [span.label for span in self.spans]
        words = pieces_of_labels(vocabulary, labels, self._blank, separator).words(labels)
        return [_word(text, [self.spans[i] for i in pieces], seconds) for text, pieces in words]

    def __getstate__(self) -> dict[str, Any]:
        arrays = {"path": self.path, "log_probabilities": self.log_probabilities}
        return stored(**arrays, score=self.score, blank=self._blank)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 stored the attributes, some with a leading underscore, and perhaps the spans.
        data = {name.lstrip("_"): value for name, value in opened(state, "Alignment").items()}
        data.pop("spans", None)
        Alignment.__init__(self, **data)

    def __repr__(self) -> str:
        return (
            f"Alignment({len(self.path)} frames, {len(self.spans)} spans, score={self.score:.6g})"
        )


def _word(text: str, spans: list[Span], frame_seconds: float) -> Word:
    confidence = np.average([s.confidence for s in spans], weights=[s.end - s.start for s in spans])
    start, end = spans[0].start * frame_seconds, spans[-1].end * frame_seconds
    return Word(text, start, end, float(confidence))


def _labelled_batch(
    scores: Array, labels: Any, input_lengths: Any, label_lengths: Any, options: Options
) -> Batch:
    """The batch to align. If the scores are probabilities, it holds their logarithms."""
    batch = make_batch(view_of(scores), labels, input_lengths, label_lengths, options)
    return read_probabilities(scores, batch)


class _GreedyKeywords(TypedDict, total=False):
    blank: int
    batch_first: bool
    threads: int | None


class _Keywords(_GreedyKeywords, total=False):
    from_logits: bool


@overload
def forced_align(
    logits: OneUtterance,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> Alignment: ...
@overload
def forced_align(
    logits: ManyUtterances,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> list[Alignment]: ...
@overload
def forced_align(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> list[Alignment] | Alignment: ...
def forced_align(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    batch_first: bool = False,
    from_logits: bool = True,
    threads: int | None = None,
) -> list[Alignment] | Alignment:
    """Each utterance's likeliest path that spells its labels, by the Viterbi algorithm.

        path = argmax_path Π_t softmax(logits[t])[path[t]]

    The arguments are those of `ctc_loss`, but `logits` may also hold probabilities. Returns a list
    of N alignments, or one for [T, A] logits. An utterance with no valid path gets an empty one and
    an `InfeasibleWarning`.
    """
    scores = as_scores(logits)
    options = make_options(blank=blank, batch_first=batch_first, from_logits=from_logits)
    batch = _labelled_batch(scores, with_states(labels), input_lengths, label_lengths, options)
    best, log_probabilities, outcomes, log_weights = paths.align(batch, with_threads(threads))
    blank, frame_counts = options.blank % scores.shape[-1], batch.all_frame_counts().tolist()

    alignments, infeasible = [], []
    for n, outcome in enumerate(outcomes.tolist()):
        live = slice(frame_counts[n] if outcome == lib.CTC_OP_COMPUTED else 0)
        score = float(log_probabilities[n, live].sum() + log_weights[n])
        if outcome == lib.CTC_OP_NOT_A_NUMBER:
            score = math.nan
        elif outcome != lib.CTC_OP_COMPUTED:
            score = -math.inf
            infeasible.append(n)
        alignments.append(Alignment(best[n, live], score, log_probabilities[n, live], blank))
    if infeasible:
        warn_infeasible(batch, infeasible, "Such an alignment is empty.")
    return alignments if scores.ndim == 3 else alignments[0]


@overload
def posteriors(
    logits: OneUtterance,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> Array: ...
@overload
def posteriors(
    logits: ManyUtterances,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> list[Array]: ...
@overload
def posteriors(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> list[Array] | Array: ...
def posteriors(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    batch_first: bool = False,
    from_logits: bool = True,
    threads: int | None = None,
) -> list[Array] | Array:
    """The soft alignment: the probability that each frame emits each label of the transcript.

        posteriors[t, i] = p(the path is on labels[i] at frame t | labels)

    One minus a frame's sum is the probability that it emits the blank.

    The arguments are those of `forced_align`, with plain labels. Returns a list of N arrays [T, L],
    each with its utterance's own lengths, or one array for [T, A] logits. They are float64 for
    float64 scores, and otherwise float32. An utterance with no valid path gets zeros and an
    `InfeasibleWarning`, and one with NaN or +inf scores gets NaN.
    """
    scores = as_scores(logits)
    options = make_options(blank=blank, batch_first=batch_first, from_logits=from_logits)
    batch = _labelled_batch(scores, labels, input_lengths, label_lengths, options)
    occupancies, costs = paths.label_occupancies(batch, with_threads(threads))
    for n in np.flatnonzero(np.isnan(costs)):
        occupancies[n].fill(np.nan)
    if infeasible := np.flatnonzero(np.isposinf(costs)).tolist():
        warn_infeasible(batch, infeasible, "Its posteriors are zeros.")
    return occupancies if scores.ndim == 3 else occupancies[0]


@overload
def greedy_decode(
    logits: OneUtterance,
    input_lengths: ArrayLike | None = ...,
    **options: Unpack[_GreedyKeywords],
) -> Array: ...
@overload
def greedy_decode(
    logits: ManyUtterances,
    input_lengths: ArrayLike | None = ...,
    **options: Unpack[_GreedyKeywords],
) -> list[Array]: ...
@overload
def greedy_decode(
    logits: ArrayLike,
    input_lengths: ArrayLike | None = ...,
    **options: Unpack[_GreedyKeywords],
) -> list[Array] | Array: ...
def greedy_decode(
    logits: ArrayLike,
    input_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    batch_first: bool = False,
    threads: int | None = None,
) -> list[Array] | Array:
    """Each utterance's likeliest class per frame, with repeats merged and blanks dropped.

    The arguments are those of `ctc_loss`. Returns a list of N arrays of labels, or one array for
    [T, A] logits. A NaN in a live frame is a ValueError, since that frame has no likeliest class.
    """
    scores = as_scores(logits)
    options = make_options(blank=blank, batch_first=batch_first)
    batch = unlabelled_batch(view_of(scores), input_lengths, options)
    labels = paths.greedy(batch, with_threads(threads))
    return labels if scores.ndim == 3 else labels[0]


def label_runs(path: Array, blank: int) -> tuple[Array, Array]:
    """The first frame of each label in `path`, and the frame after its last."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    is_label = path[edges[:-1]] != blank
    return edges[:-1][is_label], edges[1:][is_label]
