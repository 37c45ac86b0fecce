"""LiteRT inference on a TFLite model or on a subgraph of it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import ModelT, OperatorT


class LiteNetwork:
    """A TFLite interpreter that runs on the calling thread."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        with _suppress_stderr():
            self._interpreter.allocate_tensors()
        self._inputs = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        self._outputs = [tensor["index"] for tensor in self._interpreter.get_output_details()]

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return the outputs for one example. No input or output has a batch axis."""
        for tensor, values in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(tensor, values[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(tensor)[0] for tensor in self._outputs]


def extract_subgraph(model: ModelT, inputs: Sequence[int], outputs: Sequence[int]) -> LiteNetwork:
    """Return a network of only the operators between the tensor indices `inputs` and `outputs`."""
    graph = copy(model.subgraphs[0])
    needed = set(outputs)
    operators: list[OperatorT] = []
    for operator in map(copy, reversed(graph.operators)):
        if operator.outputs[0] in needed and operator.outputs[0] not in inputs:
            needed.update(operator.inputs)
            operators.insert(0, operator)
    graph.operators, graph.inputs, graph.outputs = operators, list(inputs), list(outputs)

    submodel = copy(model)
    submodel.subgraphs = [graph]
    builder = flatbuffers.Builder()
    builder.Finish(submodel.Pack(builder), file_identifier=b"TFL3")
    return LiteNetwork(bytes(builder.Output()))


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """LiteRT logs its backend to standard error, and has no option to disable that."""
    with os.fdopen(os.dup(2), "wb") as original, Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
