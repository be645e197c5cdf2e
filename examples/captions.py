"""Live captions: python examples/captions.py logits.npy vocab.json [model.arpa]"""

import json
import sys
from pathlib import Path

import numpy as np

import ctc_op

CHUNK, PAUSE = 5, 40  # in frames; wav2vec2 has 50 a second

logits = np.load(sys.argv[1])  # [T, A], in place of a model that listens to a microphone
decoder = ctc_op.BeamDecoder(json.loads(Path(sys.argv[2]).read_bytes()), *sys.argv[3:])
stream = decoder.stream()
for start in range(0, len(logits), CHUNK):
    stream.feed(logits[start : start + CHUNK])
    if stream.silent_frames >= PAUSE or start + CHUNK >= len(logits):  # the utterance is over
        if text := stream.finish()[0].text:
            print(f"\r\033[K{text}")
        stream = decoder.stream()
    else:  # The words in brackets may still change.
        settled = [word.text for word in stream.settled]
        unsettled = " ".join(stream.text.split()[len(settled) :])
        print("\r\033[K", *settled[-8:], f"[{unsettled}]", end="", flush=True)
