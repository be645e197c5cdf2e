"""Running a model in reduced precision, without changing what it recognises."""

from __future__ import annotations

from typing import Any

import torch

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

# In some attention layers all keys share a large offset, and only the small differences between the
# keys matter. Rounding loses those differences. The two such layers of wav2vec2-base cause nine
# tenths of its error in bfloat16. A layer is kept in float32 if the bias of its key projection has
# an element larger than this. In most layers that bias is below 1.
_LARGE_KEY_BIAS = 8.0


def choose_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """By default bfloat16 where the device computes in it natively, and otherwise float32."""
    if dtype is None:
        return torch.bfloat16 if _has_bfloat16(device) else torch.float32
    if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype}")
    return _DTYPES[name]


def prepare(module: torch.nn.Module, dtype: torch.dtype, device: torch.device) -> None:
    """Make a float32 network ready to run under `torch.autocast` with this dtype."""
    for name, child in module.named_children():
        # The output layer stays in float32: in bfloat16, logits of the usual size are multiples of
        # 1/8, so classes would often tie.
        if name.endswith("_head") or _has_large_keys(child):
            _keep_in_float32(child, device)
        elif isinstance(child, torch.nn.Linear):
            # Convert the weights once, or autocast would do it on every call. They become new
            # parameters, since the output layer may share the old ones and must stay in float32.
            for key, weight in list(child.named_parameters(recurse=False)):
                setattr(child, key, torch.nn.Parameter(weight.to(dtype), requires_grad=False))
        else:
            prepare(child, dtype, device)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device) >= (8, 0))
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())  # in older PyTorch


def _has_large_keys(module: torch.nn.Module) -> bool:
    bias = getattr(getattr(module, "k_proj", None), "bias", None)
    return bias is not None and bool(bias.abs().max() > _LARGE_KEY_BIAS)


def _keep_in_float32(module: torch.nn.Module, device: torch.device) -> None:
    forward = module.forward

    def widen(value: Any) -> Any:
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.float() if is_float else value

    def forward_in_float32(*arguments: Any, **keywords: Any) -> Any:
        with torch.autocast(device.type, enabled=False):
            return forward(*map(widen, arguments), **{k: widen(v) for k, v in keywords.items()})

    module.forward = forward_in_float32
