"""Clips joined into one recording, texts that do not match it, and how well they are aligned."""

from dataclasses import dataclass

import numpy as np

import ctc_op
from ctc_op import align_text

FRAME_SECONDS = 0.02
NUMBERS = ["1842", "7", "$20", "3.5", "60%"]


@dataclass
class Clip:
    logits: np.ndarray
    words: list[str]
    times: np.ndarray  # [words, 2], in frames, by forced_align


def make_clip(logits, text, vocabulary):
    labels = [vocabulary.index(letter) for letter in text.upper().replace(" ", "|") + "|"]
    words = ctc_op.forced_align(logits, labels).words(vocabulary)
    return Clip(logits, text.lower().split(), np.array([(w.start, w.end) for w in words]))


def load_clips(path):
    data = np.load(path)
    vocabulary = data["vocab"].tolist()
    clips = [make_clip(data[f"logits_{i}"], t, vocabulary) for i, t in enumerate(data["texts"])]
    return clips, vocabulary


# Each kind of damage gives, for n sentences and some spare ones from n on, the sentences that the
# text holds. `at` is somewhere in the middle.
SENTENCE_DAMAGE = {
    "none": lambda n, at: [*range(n)],
    "introduction left out": lambda n, at: [*range(5, n)],
    "ending left out": lambda n, at: [*range(n - 3)],
    "one sentence left out": lambda n, at: [*range(at), *range(at + 1, n)],
    "excerpt of three sentences": lambda n, at: [*range(at, at + 3)],
    "four sentences not spoken": lambda n, at: [*range(at), *range(n, n + 4), *range(at, n)],
    "unspoken first and last": lambda n, at: [n, *range(n), n + 1],
    "one sentence replaced": lambda n, at: [*range(at), n, *range(at + 1, n)],
    "every other sentence replaced": lambda n, at: [
        *range(at - 1),
        n,
        at,
        n + 1,
        at + 2,
        n + 2,
        *range(at + 4, n),
    ],
}
DAMAGE = [*SENTENCE_DAMAGE, "three words left out", "three words not spoken", "numbers for words"]
SPARE = 4


@dataclass
class Tally:
    spoken: int = 0
    on_time: int = 0  # within 0.1 s
    unspoken: int = 0
    untimed: int = 0
    left_out: int = 0
    reported: int = 0
    false_reports: int = 0


def try_damage(clips, vocabulary, damage, rng, tally, *, punctuated=True):
    """Align a damaged text to all but the last SPARE clips, and add the outcome to `tally`."""
    n = len(clips) - SPARE
    at = int(rng.integers(1, n - 3))
    offsets = np.cumsum([0, *(len(clip.logits) for clip in clips)])
    times = [(clip.times + offset) * FRAME_SECONDS for clip, offset in zip(clips, offsets)]  # noqa: B905
    order = SENTENCE_DAMAGE.get(damage, SENTENCE_DAMAGE["none"])(n, at)
    left_out = [(times[i][0, 0], times[i][-1, 1]) for i in range(n) if i not in order]
    sentences, truth = [], []
    for i in order:
        words, starts = list(clips[i].words), [t if i < n else None for t in times[i][:, 0]]
        if damage == "three words left out" and i == at:
            first = int(rng.integers(len(words) - 2))
            left_out.append((times[i][first, 0], times[i][first + 2, 1]))
            del words[first : first + 3], starts[first : first + 3]
        if damage == "three words not spoken" and i == at:
            first = int(rng.integers(len(words)))
            words[first:first], starts[first:first] = clips[n].words[2:5], [None] * 3
        if damage == "numbers for words":
            words[rng.integers(len(words))] = rng.choice(NUMBERS)
        sentences.append(" ".join(words).capitalize() + "." if punctuated else " ".join(words))
        truth += starts

    logits = np.concatenate([clip.logits for clip in clips[:n]])
    found = align_text(logits, " ".join(sentences), vocabulary, frame_seconds=FRAME_SECONDS)
    for word, start in zip(found.words, truth, strict=True):
        if start is None:
            tally.unspoken += 1
            tally.untimed += word.start is None
        else:
            tally.spoken += 1
            tally.on_time += word.start is not None and abs(word.start - start) < 0.1 + 1e-9

    def shared(a, b):
        return max(0, min(a[1], b[1]) - max(a[0], b[0]))

    for stretch in left_out:  # Half of it must be covered.
        tally.left_out += 1
        covered = sum(shared(stretch, report) for report in found.untranscribed)
        tally.reported += covered >= (stretch[1] - stretch[0]) / 2
    for report in found.untranscribed:
        tally.false_reports += not any(shared(stretch, report) for stretch in left_out)


LINE_DAMAGE = ["a wrong word", "a missing word", "an extra word", "a number for a word"]


def rank_damaged_lines(logits, sentences, vocabulary, damage, rng):
    """Damage a line in eight. For each, whether its confidence is in the lowest quarter."""
    lines = [sentence.split() for sentence in sentences]
    every_word = [word for line in lines for word in line]
    damaged = rng.permutation(len(lines))[: len(lines) // 8]
    for line in (lines[i] for i in damaged):
        at = int(rng.integers(len(line)))
        other = str(rng.choice([word for word in every_word if word != line[at]]))
        if damage == "a number for a word":
            other = str(rng.choice(NUMBERS))
        line[at : at + (damage != "an extra word")] = [] if damage == "a missing word" else [other]
    found = align_text(logits, "\n".join(map(" ".join, lines)), vocabulary)
    confidences = np.array([line.confidence for line in found.lines])
    return [(confidences <= confidences[i]).mean() <= 0.25 for i in damaged]
