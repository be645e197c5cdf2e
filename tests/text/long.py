"""Long recordings of shuffled clips, and texts that lack a chapter or have one too many."""

from typing import NamedTuple

import numpy as np

FRAMES_IN_AN_HOUR = 180_000
# For n clips in a recording and some spare ones from n on, those that the text holds. A chapter is
# a twentieth of the recording. Every sentence occurs many times, since there are only 50.
CHAPTER_DAMAGE = {
    "none": lambda n, at, size: [*range(n)],
    "a chapter left out": lambda n, at, size: [*range(at), *range(at + size, n)],
    "a chapter not spoken": lambda n, at, size: [*range(at), *range(n, n + size), *range(at, n)],
    "a chapter replaced": lambda n, at, size: [
        *range(at),
        *range(n, n + size),
        *range(at + size, n),
    ],
    "first and last chapters left out": lambda n, at, size: [*range(size, n - size)],
}


class LongCase(NamedTuple):
    logits: np.ndarray
    text: str
    starts: np.ndarray  # of each word, in frames; NaN if it was not spoken

    def on_time(self, found):
        """The share of the spoken words that start within five frames of where they should."""
        starts = np.array([word.start for word in found.words], float)
        return np.mean(abs(starts - self.starts)[~np.isnan(self.starts)] <= 5)


def long_case(clips, frames, damage, rng):
    n = round(frames / np.mean([len(clip.logits) for clip in clips]))
    size = n // 20
    order = np.concatenate([rng.permutation(len(clips)) for _ in range(2 * n // len(clips) + 1)])
    chosen = [clips[i] for i in order[: n + size]]
    offsets = np.cumsum([0.0, *(len(clip.logits) for clip in chosen)])
    offsets[n:] = np.nan
    typed = CHAPTER_DAMAGE[damage](n, int(rng.integers(size, n - 2 * size)), size)
    return LongCase(
        np.concatenate([clip.logits for clip in chosen[:n]], dtype=np.float32),
        "\n".join(" ".join(chosen[i].words).capitalize() + "." for i in typed),
        np.concatenate([chosen[i].times[:, 0] + offsets[i] for i in typed]),
    )
