"""The floating-point backend, on PyTorch: float32 or bf16, on a CPU or a GPU."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from affectflow.errors import InputError
from affectflow.features.encoder.base import Operation, enumerate_frames


class TorchBackend:
    """Only the matmuls of linear layers and attention may be below float32."""

    xp = torch

    def __init__(self, device: str, is_bf16: bool) -> None:
        self.device, self.dtype = torch.device(device), torch.bfloat16 if is_bf16 else torch.float32
        self.is_gpu = self.device.type == "cuda"
        if self.is_gpu:
            if (self.device.index or 0) >= torch.cuda.device_count():
                raise InputError(
                    f"the encoder's device is {device}, but PyTorch finds no such GPU."
                )
            # cuDNN defaults to TF32, whose 10-bit mantissa would make features depend on the card.
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    def from_numpy(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def to_numpy(self, array: torch.Tensor) -> np.ndarray:
        return np.asarray(array.cpu())

    def build_linear(
        self, weight: np.ndarray, bias: np.ndarray, gelu: bool = False, float32: bool = False
    ) -> Operation:
        dtype = torch.float32 if float32 else self.dtype
        linear = FloatLinear(self.from_numpy(weight), self.from_numpy(bias), dtype)
        return torch.nn.Sequential(linear, torch.nn.GELU()) if gelu else linear

    def build_layer_norm(self, weight: np.ndarray, bias: np.ndarray) -> Operation:
        affine = {"weight": self.from_numpy(weight), "bias": self.from_numpy(bias)}
        return partial(functional.layer_norm, normalized_shape=weight.shape, **affine)

    def compute_attention(self, qkv: torch.Tensor, lengths: np.ndarray) -> torch.Tensor:
        if not self.is_gpu:  # Padding would cost time, and change the rounding with the batch.
            clips = qkv[None].permute(2, 0, 3, 1, 4).split(lengths.tolist(), dim=3)
            attended = [functional.scaled_dot_product_attention(*clip)[0] for clip in clips]
            return torch.cat(attended, dim=1).transpose(0, 1).flatten(1)
        # One call for the batch, padded to its longest clip. The mask hides the padding keys.
        clip_indices = np.arange(len(lengths)).repeat(lengths)
        indices = tuple(self.from_numpy(np.stack([clip_indices, enumerate_frames(lengths)])))
        mask = self.from_numpy(np.arange(lengths.max()) < lengths[:, None])
        padded = qkv.new_zeros(*mask.shape, *qkv.shape[1:]).index_put_(indices, qkv)
        output = functional.scaled_dot_product_attention(
            *padded.permute(2, 0, 3, 1, 4), attn_mask=mask[:, None, None]
        )
        return output.transpose(1, 2)[indices].flatten(1)


class FloatLinear(torch.nn.Module):
    """A linear layer that prepacks its weights for oneDNN on x86, and not on every call.

    PyTorch otherwise sends float32 to MKL, which does not use AVX-512 on an AMD core.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        # Detached, since a oneDNN tensor cannot be a module's parameter.
        self.matrix = weight.detach().to(dtype)
        self.offset = None if bias is None else bias.detach().to(dtype)
        can_pack = weight.is_cpu and has_onednn()
        if can_pack and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            self.matrix = torch.ops.mkldnn._reorder_linear_weight(self.matrix, 256)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        frames = frames.to(self.matrix.dtype)
        if self.matrix.is_mkldnn:
            onednn_linear = torch.ops.mkldnn._linear_pointwise
            return onednn_linear(frames, self.matrix, self.offset, "none", [], "")
        return functional.linear(frames, self.matrix, self.offset)


def has_onednn() -> bool:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return bool(x86 and torch.backends.mkldnn.is_available())


def has_native_bf16() -> bool:
    """Return whether the CPU has bf16 matmul instructions."""
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return bool(torch.cpu._is_avx512_bf16_supported())
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
