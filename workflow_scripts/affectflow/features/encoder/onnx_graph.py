"""Single-input ONNX Runtime sessions, built from a list of nodes.

The messages are encoded here because importing `onnx` would take longer than building all sessions.
The field numbers are those of onnx.proto, which never change.
"""

import os
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnxruntime

IR_VERSION = 9
ELEMENT_TYPES = {"float32": 1, "int8": 3, "int64": 7}
INT_ATTRIBUTE = 2
OPSETS = {"": 20, "com.microsoft": 1}
# Each session has its own thread pool, and one batch's matmuls are too small for more threads.
MAX_THREADS = 4

Node = tuple[str, str, str] | tuple[str, str, str, Mapping[str, int]]
"""The output's name, the operator (after any domain), the space-separated inputs and any
integer attributes."""


def compile_graph(
    nodes: Sequence[Node], constants: Mapping[str, np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from the float32 input `x` to the float32 output of the last node."""
    float_type = _encode_fields((1, _encode_fields((1, ELEMENT_TYPES["float32"]))))
    graph = _encode_fields(
        *((1, _encode_node(*node)) for node in nodes),
        *((5, _encode_tensor(name, array)) for name, array in constants.items()),
        (11, _encode_fields((1, "x"), (2, float_type))),
        (12, _encode_fields((1, nodes[-1][0]), (2, float_type))),
    )
    opsets = ((8, _encode_fields((1, domain), (2, version))) for domain, version in OPSETS.items())
    model = _encode_fields((1, IR_VERSION), (7, graph), *opsets)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _get_thread_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


def _get_thread_count() -> int:
    """Follow OMP_NUM_THREADS, which Snakemake sets to a job's threads."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit) if limit.isdigit() else os.process_cpu_count() or 1, MAX_THREADS) or 1


def _encode_node(
    output: str, operator: str, inputs: str, attributes: Mapping[str, int] | None = None
) -> bytes:
    encoded_attributes = (
        (5, _encode_fields((1, name), (3, value), (20, INT_ATTRIBUTE)))
        for name, value in (attributes or {}).items()
    )
    encoded_inputs = ((1, name) for name in inputs.split())
    domain, _, name = operator.rpartition(".")
    return _encode_fields(*encoded_inputs, (2, output), (4, name), *encoded_attributes, (7, domain))


def _encode_tensor(name: str, array: np.ndarray) -> bytes:
    shape, element_type = ((1, size) for size in array.shape), ELEMENT_TYPES[array.dtype.name]
    return _encode_fields(*shape, (2, element_type), (8, name), (9, array.tobytes()))


def _encode_fields(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encode a protobuf message from pairs of a field number and a value."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_encode_varint(number << 3), _encode_varint(value)]
        else:
            payload = value.encode() if isinstance(value, str) else value
            parts += [_encode_varint(number << 3 | 2), _encode_varint(len(payload)), payload]
    return b"".join(parts)


def _encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
    )
