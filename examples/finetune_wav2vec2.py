"""Fine-tune wav2vec2 with ctc-op's loss, on the rows of `ctc-op align`. See docs/fine-tuning.md."""

import argparse
import functools
import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from speech import to_labels
from transformers import Wav2Vec2Config, Wav2Vec2ForCTC, Wav2Vec2Processor

from ctc_op.speech import DEFAULT_MODEL, SAMPLE_RATE, Recording, read_text
from ctc_op.torch import ctc_loss

# torchrun sets these.
RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
Utterance = tuple[np.ndarray, int, list[int]]  # the samples, the model's frames, and the labels


def read_rows(path: Path, least_confidence: float) -> Iterator[tuple[str, np.ndarray, str]]:
    """The place, samples and text of each row of a .jsonl file that is confident enough."""
    open_recording = functools.lru_cache(maxsize=1)(Recording)  # Rows in a run share a recording.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        place = f"line {number} of {path}"
        try:
            row = json.loads(line)
            audio, text = path.parent / row["audio_filepath"], row["text"].strip()
            offset, duration = float(row.get("offset", 0)), float(row["duration"])
            confidence = float(row.get("confidence", 1))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError(
                f"{place} is not JSON with audio_filepath, duration and text"
            ) from None
        if confidence >= least_confidence:
            yield place, open_recording(audio).segment(offset, duration).copy(), text


def make_utterance(
    samples: np.ndarray, text: str, config: Wav2Vec2Config, processor: Wav2Vec2Processor
) -> Utterance:
    labels = to_labels(text, processor.tokenizer.get_vocab())
    frames = len(samples)
    adapter = [(1, config.adapter_stride)] * config.num_adapter_layers if config.add_adapter else []
    for kernel, stride in [*zip(config.conv_kernel, config.conv_stride, strict=True), *adapter]:
        frames = (frames - kernel) // stride + 1
    if frames < (needed := len(labels) + np.count_nonzero(np.diff(labels) == 0)):
        raise ValueError(f"it has {frames} frames, but its text needs {needed}")
    return samples, frames, labels


def share_of_loss(
    model: torch.nn.Module, processor: Wav2Vec2Processor, batch: list[Utterance], blank: int
) -> torch.Tensor:
    """The loss of this process's utterances. Its mean over the processes is the whole batch's."""
    audio = [samples for samples, _, _ in batch]
    # Padded as a whole: the model hears the padding, which must not depend on who else is there.
    inputs = processor(audio, sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt")
    device, mine = next(model.parameters()).device, slice(RANK, None, PROCESSES)
    logits = model(**{key: value[mine].to(device) for key, value in inputs.items()}).logits
    _, frames, labels = zip(*batch[mine], strict=True)
    loss = ctc_loss(logits, labels, frames, None, blank, from_logits=True, batch_first=True)
    return loss * (len(labels) * PROCESSES / len(batch))


def train(args: argparse.Namespace) -> None:
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)  # so that a bad path costs no training
    # Short clips have no room for masks, and DistributedDataParallel wants every layer used.
    model = Wav2Vec2ForCTC.from_pretrained(args.model, mask_time_prob=0.0, layerdrop=0.0)
    processor = Wav2Vec2Processor.from_pretrained(args.model)
    utterances = []
    for path in args.rows:
        for place, samples, text in read_rows(path, args.min_confidence):
            try:
                utterances.append(make_utterance(samples, text, model.config, processor))
            except ValueError as error:
                if RANK == 0:
                    print(f"{place} is left out: {error}", file=sys.stderr)
    if not utterances:
        raise ValueError("no row is left to train on")
    if (batch_size := min(args.batch_size, len(utterances))) < PROCESSES:
        raise ValueError(f"a batch of {batch_size} cannot be shared among {PROCESSES} processes")

    model.freeze_feature_encoder()
    model.to("cuda" if torch.cuda.is_available() else "cpu").train()
    trained = torch.nn.parallel.DistributedDataParallel(model) if PROCESSES > 1 else model
    optimizer = torch.optim.AdamW(model.parameters(), args.learning_rate)
    torch.manual_seed(RANK)
    rng = np.random.default_rng(0)  # every process draws the same batches
    for step in range(1, args.steps + 1):
        batch = [utterances[i] for i in rng.choice(len(utterances), batch_size, replace=False)]
        loss = share_of_loss(trained, processor, batch, model.config.pad_token_id)
        optimizer.zero_grad()
        loss.backward()
        if not all(p.grad is None or p.grad.isfinite().all() for p in model.parameters()):
            cause = f"step {step} gave gradients that are not finite, so nothing was saved"
            raise ValueError(f"{cause}; try a lower --learning-rate")
        optimizer.step()
        total = loss.detach()
        if PROCESSES > 1:
            dist.all_reduce(total)
        if RANK == 0:
            print(f"step {step}: loss {total / PROCESSES:.4f} per label", flush=True)

    if args.output and RANK == 0:
        model.save_pretrained(args.output)
        processor.save_pretrained(args.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, nargs="+", help=".jsonl files from `ctc-op align`")
    parser.add_argument("--min-confidence", type=float, default=0.0, help="leave out lower rows")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hugging Face name, or a folder")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=8, help="over all processes")
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    parser.add_argument("--output", type=Path, help="save the model in this folder")
    args = parser.parse_args()
    if not (args.steps > 0 and args.batch_size > 0 and 0 < args.learning_rate < math.inf):
        parser.error("--steps, --batch-size and --learning-rate must be positive")

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if PROCESSES > 1:
        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        train(args)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    # Only now that the model is gone: if that is the last to hold the group, gloo can deadlock.
    if PROCESSES > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
