"""The 8-bit backend, on NumPy and ONNX Runtime. It avoids PyTorch, whose import takes seconds.

Each frame is quantised by its own minimum and maximum, and integer accumulation is exact, so a
frame's output does not depend on the rest of the batch.
"""

from functools import cache

import numpy as np

from affectflow.features.encoder.base import Operation
from affectflow.features.encoder.onnx_graph import Node, compile_graph

# Without VNNI, a processor adds two products in 16 bits, and saturates if they pass 32,767.
# 2 x 255 x 63 does not. All processors use these weights, so that all give the same features.
MAX_WEIGHT = 63
FLOAT_NODES: list[Node] = [("product", "MatMul", "x weight"), ("y", "Add", "product bias")]
INT8_NODES: list[Node] = [
    ("minimum", "ReduceMin", "x row_axis"),
    ("maximum", "ReduceMax", "x row_axis"),
    ("range", "Sub", "maximum minimum"),
    ("positive_range", "Max", "range min_range"),
    ("step", "Div", "positive_range max_code"),
    ("row_steps", "Squeeze", "step row_axis"),
    ("shifted", "Sub", "x minimum"),
    ("codes", "QuantizeLinear", "shifted row_steps", {"axis": 0}),
    ("code_product", "com.microsoft.MatMulIntegerToFloat", "codes weight one weight_scales"),
    ("shifted_product", "Mul", "code_product step"),
    # Adds `minimum * weight_sums + bias` in one pass over the output.
    ("offset_factors", "Pad", "minimum second_column one"),
    ("y", "Gemm", "offset_factors offsets shifted_product"),
]
INT8_CONSTANTS = {
    "row_axis": np.array([1], np.int64),
    "second_column": np.array([0, 0, 0, 1], np.int64),
    "min_range": np.array(1e-12, np.float32),
    "max_code": np.array(255, np.float32),
    "one": np.array(1, np.float32),
}


class Int8Backend:
    xp, is_gpu = np, False
    from_numpy = to_numpy = staticmethod(np.asarray)

    def build_linear(
        self, weight: np.ndarray, bias: np.ndarray, gelu: bool = False, float32: bool = False
    ) -> Operation:
        activation: list[Node] = [("activated", "Gelu", "y")] if gelu else []
        if float32:
            return compile_graph(FLOAT_NODES + activation, {"weight": weight.T, "bias": bias})
        scales = np.maximum(weight.max(axis=1), -weight.min(axis=1)).clip(min=1e-12) / MAX_WEIGHT
        codes = weight / scales[:, None]
        sums = np.rint(codes, out=codes).sum(axis=1) * scales
        constants = {"weight": codes.astype(np.int8).T, "weight_scales": scales}
        constants |= INT8_CONSTANTS | {"offsets": np.stack([sums, bias])}
        return compile_graph(INT8_NODES + activation, constants)

    def build_layer_norm(self, weight: np.ndarray, bias: np.ndarray) -> Operation:
        nodes = [("y", "LayerNormalization", "x weight bias")]
        return compile_graph(nodes, {"weight": weight, "bias": bias})

    def compute_attention(self, qkv: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        attend = _build_attention(head_count=qkv.shape[2])
        clips = np.split(qkv.reshape(1, len(qkv), 3, -1), np.cumsum(lengths)[:-1], axis=1)
        return np.concatenate([attend(clip)[0] for clip in clips])


@cache
def _build_attention(head_count: int) -> Operation:
    """Return a function from shape `(1, n_frames, 3, width)` to `(1, n_frames, width)`."""
    nodes: list[Node] = [(part, "Gather", f"x {part}_index", {"axis": 2}) for part in "qkv"]
    nodes.append(("y", "com.microsoft.MultiHeadAttention", "q k v", {"num_heads": head_count}))
    return compile_graph(nodes, {f"{part}_index": np.array(i) for i, part in enumerate("qkv")})
