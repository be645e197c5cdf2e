"""Small language models for the tests, and the definition of their scores."""

import math
import struct

import numpy as np

LN_10 = math.log(10)


def random_ngrams(rng, words, order, each=40):
    """For each order, {n-gram: (log10 p, back-off)}. Every n-gram's two ends are listed too."""
    words = ["<unk>", "<s>", "</s>", *words]
    listed = [{(word,) for word in words}, *(set() for _ in range(order - 1))]
    for _ in range(each):
        sentence = ["<s>", *rng.choice(words[3:], rng.integers(1, order + 2)).tolist(), "</s>"]
        for n in range(2, order + 1):
            listed[n - 1] |= {tuple(sentence[i : i + n]) for i in range(len(sentence) - n + 1)}

    def weights(ngram):
        backoff = 0 if len(ngram) == order or ngram[-1] == "</s>" else rng.uniform(-1, 0.2)
        return round(rng.uniform(-3, -0.2), 4), round(backoff, 4)

    return [{ngram: weights(ngram) for ngram in sorted(section)} for section in listed]


def arpa_text(ngrams):
    lines = ["\\data\\", *(f"ngram {n}={len(section)}" for n, section in enumerate(ngrams, 1))]
    for n, section in enumerate(ngrams, 1):
        lines += ["", f"\\{n}-grams:"]
        for ngram, (p, backoff) in section.items():
            lines.append(f"{p}\t{' '.join(ngram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def write(folder, content, name="model.arpa"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def header_bytes(counts, kind):
    magic = b"mmap lm http://kheafield.com/code format version 5\n"
    out = struct.pack("<56s3f2I4xQ", magic, 0, 1, -0.5, 1, 2**32 - 1, 1)
    out += struct.pack("<B3xfiB3xI", len(counts), 1.5, kind, 1, kind >= 2)
    return out + struct.pack(f"<{len(counts)}Q4x", *counts)


def probing_bytes(ngrams):
    """KenLM's probing format, but for the table that hashes the words, which is left empty."""
    words = sorted((w for (w,) in ngrams[0] if w != "<UNK>"), key=lambda word: word != "<unk>")
    ids = {word: index for index, word in enumerate(words)}
    slots = [max(len(section) + 1, int(1.5 * len(section))) for section in ngrams]
    out = header_bytes(list(map(len, ngrams)), kind=0)
    out += struct.pack("<4xI", len(words)) + bytes(12 * slots[0])
    out += b"".join(struct.pack("<2f", *ngrams[0][word,]) for word in words)
    out += bytes(8 * (len(ngrams[0]) + 1 - len(words)))
    for section, size in zip(ngrams[1:], slots[1:], strict=True):
        width = 12 if section is ngrams[-1] else 16
        table = {}
        for ngram, weights in section.items():
            key = ids[ngram[-1]]
            for word in ngram[-2::-1]:
                key = (key * 8978948897894561157 ^ (1 + ids[word]) * 17894857484156487943) % 2**64
            slot = next(s % size for s in range(key, key + size) if s % size not in table)
            table[slot] = struct.pack("<Q2f", key, *weights)[:width]
        out += b"".join(table.get(slot, bytes(width)) for slot in range(size))
    return out + b"".join(word.encode() + b"\0" for word in words)


def log_probability(ngrams, context, word):
    """Katz's back-off, as a natural logarithm."""
    context = context[max(0, len(context) - len(ngrams) + 1) :]
    if (ngram := (*context, word)) in ngrams[len(context)]:
        return ngrams[len(context)][ngram][0] * LN_10
    if not context:
        return -100 * LN_10
    backoff = ngrams[len(context) - 1].get(context, (0, 0))[1]
    return backoff * LN_10 + log_probability(ngrams, context[1:], word)


def word_scores(ngrams, words, boundaries=True):
    """ln P of each word, and then of the sentence's end."""
    known = [word if (word,) in ngrams[0] else "<unk>" for word in words]
    start = ["<s>"] * boundaries
    sentence = (*start, *known, *["</s>"] * (boundaries and ("</s>",) in ngrams[0]))
    positions = range(len(start), len(sentence))
    return [log_probability(ngrams, sentence[:i], sentence[i]) for i in positions]


def spoken(tokens, vocabulary, rng=None, sure=8.0, blank=0):
    """Logits that say each token for a frame, with a blank after it."""
    path = [c for token in tokens for c in (vocabulary.index(token), blank)]
    logits = sure * np.eye(len(vocabulary))[path]
    return (logits + (rng.standard_normal(logits.shape) if rng else 0)).astype(np.float32)
