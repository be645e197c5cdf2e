"""Writes KenLM's trie binaries. KenLM reads them too, which is what checks this writer."""

import bisect
import struct

import numpy as np

from tests.decoding.models import header_bytes

TRIE_TYPES = PLAIN, QUANTISED, COMPRESSED, BOTH = 2, 3, 4, 5


def murmur_hash(data):
    """Austin Appleby's MurmurHash64A, with seed 0."""

    def times(value):
        return value * 0xC6A4A7935BD1E995 % 2**64

    def stir(value):
        return times(value) ^ times(value) >> 47

    state = times(len(data))
    for start in range(0, len(data), 8):
        block = int.from_bytes(data[start : start + 8], "little")
        state = times(state ^ (times(stir(block)) if start + 8 <= len(data) else block))
    return stir(state ^ state >> 47)


def packed(records):
    """Each record is a list of (value, bits)."""
    bits = "".join(f"{v:064b}"[::-1][:width] for record in records for v, width in record)
    return int("0" + bits[::-1], 2).to_bytes((len(bits) + 7) // 8 + 8, "little")


def float_bits(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


def split_pointers(pointers, limit, start):
    """How many bits stay in the records, and the block of offsets if it begins at `start`."""
    last, bits = pointers[-1], pointers[-1].bit_length()
    costs = [64 * (last >> bits - k) - k * len(pointers) for k in range(min(limit, bits) + 1)]
    low = bits - costs.index(min(costs))
    offsets = [bisect.bisect_left(pointers, high << low) for high in range((last >> low) + 1)]
    block = bytes([0, limit]).ljust(-start % 8 + 8, b"\0")
    block += struct.pack(f"<{len(offsets)}Q", *offsets)
    return low, block.ljust(8 * len(offsets) + 15, b"\0")


def trie_bytes(ngrams, kind=PLAIN, limit=22):
    """Every suffix must be listed. Quantising loses nothing: each weight gets a code of its own."""
    words = [word for (word,) in ngrams[0] if word not in ("<unk>", "<UNK>")]
    words = ["<unk>", *sorted(words, key=lambda word: murmur_hash(word.encode()))]
    ids = {word: index for index, word in enumerate(words)}
    counts = list(map(len, ngrams))
    levels = [  # by the words' ids, last word first
        dict(sorted((tuple(ids[word] for word in g[::-1]), w) for g, w in section.items()))
        for section in ({(word,): ngrams[0][word,] for word in words}, *ngrams[1:])
    ]
    levels[0] |= {(spare,): (0, 0) for spare in range(len(words), counts[0])}

    def pointers(n):
        children = list(levels[n + 1])
        return [*(bisect.bisect_left(children, parent) for parent in levels[n]), len(children)]

    out = header_bytes(counts, kind)
    hashes = [len(words) - 1, *(murmur_hash(word.encode()) for word in words[1:])]
    out += struct.pack(f"<{len(hashes)}Q", *hashes).ljust(8 + 8 * counts[0], b"\0")

    is_quantised = kind in (QUANTISED, BOTH)
    probabilities = sorted({p for level in levels[1:] for p, _ in level.values()})
    backoffs = [-0.0, 0.0, *sorted({b for level in levels[1:] for _, b in level.values()} - {0})]
    p_bits, b_bits = max(1, len(probabilities).bit_length()), len(backoffs).bit_length()
    if is_quantised:
        p_table, b_table = (
            struct.pack(f"<{len(values)}f", *values).ljust(4 << bits, b"\0")
            for values, bits in [(probabilities, p_bits), (backoffs, b_bits)]
        )
        out += struct.pack("<3B5x", 2, p_bits, b_bits)
        out += (p_table + b_table) * (len(counts) - 2) + p_table

    def weight_fields(p, backoff, is_highest):
        if not is_quantised:
            return [(float_bits(p), 31), (float_bits(backoff), 0 if is_highest else 32)]
        p_code, b_code = bisect.bisect_left(probabilities, p), backoffs.index(backoff, 1)
        return [(b_code, 0 if is_highest else b_bits), (p_code, p_bits)]

    for weights, pointer in zip([*levels[0].values(), (0, 0)], pointers(0), strict=True):
        out += struct.pack("<2fQ", *weights, pointer)
    out += bytes(16)
    for n, level in enumerate(levels[1:], 1):
        is_highest = level is levels[-1]
        starts = [0] * (len(level) + 1) if is_highest else pointers(n)
        low = starts[-1].bit_length()
        if kind in (COMPRESSED, BOTH) and not is_highest:
            low, block = split_pointers(starts, limit, len(out))
            out += block
        entries = zip([*level.items(), ((0,), (0, 0))], starts, strict=True)
        out += packed(
            [(path[-1], counts[0].bit_length()), *weight_fields(*weights, is_highest), (start, low)]
            for (path, weights), start in entries
        )
    return out + b"".join(word.encode() + b"\0" for word in words)


def trie_of_every_pair(word_bits):
    """A large quantised trie that is quick to make. It has no hashes, so KenLM cannot read it."""
    count = 2**word_bits - 1
    p_bits = 16 - word_bits  # so that a record is a u16
    unigrams = np.zeros(count + 2, "<f4,<f4,<u8")
    unigrams["f2"] = count * np.arange(count + 2)
    parts = [
        header_bytes([count, count**2], QUANTISED),
        struct.pack("<Q", count - 1) + bytes(8 * count),
        struct.pack("<3B5x", 2, p_bits, 1) + bytes(4 << p_bits),
        unigrams.tobytes(),
        np.arange(count, dtype="<u2").tobytes() * count + bytes(2 + 8),
        b"<unk>\0" + b"".join(b"W%d\0" % n for n in range(1, count)),
    ]
    return b"".join(parts)
