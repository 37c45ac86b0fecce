"""Other libraries' Whisper encoders, as baselines for encoder.py. Each encodes one clip a call.

The 8-bit ones need `pip install ctranslate2 onnx`. They run the view's layers and no higher one,
unpadded, at 50 frames a second and on one thread.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

from affectflow.media.audio import SAMPLE_RATE

SAMPLES_PER_FRAME = 320
Encoder = Callable[[np.ndarray], np.ndarray]


def build_log_mel(weights: Path, is_padded: bool) -> Encoder:
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(weights)

    def compute_log_mel(clip: np.ndarray) -> np.ndarray:
        length = extractor.n_samples if is_padded else min(len(clip), extractor.n_samples)
        bands = extractor(clip, sampling_rate=SAMPLE_RATE, max_length=length, return_tensors="np")
        return np.ascontiguousarray(bands.input_features)

    return compute_log_mel


def build_padded_encoder(weights: Path, layers: list[int], device: str) -> Encoder:
    """The stock call of `transformers`: all layers, in float32, on a clip padded to 30 s."""
    model = transformers.WhisperModel.from_pretrained(weights, dtype=torch.float32)
    encoder, compute_log_mel = model.encoder.eval().to(device), build_log_mel(weights, True)

    @torch.inference_mode()
    def encode_clip(clip: np.ndarray) -> np.ndarray:
        states = encoder(torch.tensor(compute_log_mel(clip)).to(device), output_hidden_states=True)
        frames = torch.cat([states.hidden_states[layer] for layer in layers])
        return frames[:, : len(clip) // SAMPLES_PER_FRAME].mean(dim=(0, 1)).cpu().numpy()

    return encode_clip


def build_ctranslate2_encoder(weights: Path, layers: list[int]) -> Encoder:
    """It returns only the top layer, after the final norm, so its features are not the view's."""
    import ctranslate2
    from ctranslate2.converters.transformers import WhisperLoader

    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        weights, encoder_layers=max(layers), decoder_layers=1
    )
    spec = WhisperLoader().get_model_spec(model)
    spec.register_vocabulary([str(token) for token in range(model.config.vocab_size)])
    spec.validate()
    spec.optimize(quantization="int8")
    with tempfile.TemporaryDirectory() as directory:
        spec.save(directory)
        whisper = ctranslate2.models.Whisper(directory, compute_type="int8", intra_threads=1)
    compute_log_mel = build_log_mel(weights, False)

    def encode_clip(clip: np.ndarray) -> np.ndarray:
        bands = ctranslate2.StorageView.from_array(compute_log_mel(clip))
        return np.array(whisper.encode(bands))[0].mean(axis=0)

    return encode_clip


def build_onnxruntime_encoder(weights: Path, layers: list[int]) -> Encoder:
    """One graph of ONNX Runtime's fused operators, with dynamic 8-bit quantisation."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    encoder = transformers.WhisperModel.from_pretrained(
        weights, dtype=torch.float32, encoder_layers=max(layers), decoder_layers=1
    ).encoder.requires_grad_(False)
    nodes, constants = [], []

    def add_node(operator: str, *inputs, domain: str = "", **attributes) -> str:
        """Return the name of the output. An input that is not a name becomes a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
                value = constants[-1].name
            names.append(value)
        output = f"n{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def add_linear(x: str, weight: torch.Tensor, bias: torch.Tensor | None) -> str:
        # 7-bit weights, as with `reduce_range`, cannot saturate a processor without VNNI.
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 63
        codes = (weight / scales[:, None]).round().to(torch.int8).T.contiguous()
        inputs = x, codes, scales, "", "" if bias is None else bias
        return add_node("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")

    def apply_module(x: str, module: torch.nn.Module) -> str:
        if isinstance(module, torch.nn.LayerNorm):
            return add_node("LayerNormalization", x, module.weight, module.bias)
        return add_linear(x, module.weight, module.bias)

    x = add_node("Conv", "bands", encoder.conv1.weight, encoder.conv1.bias, pads=[1, 1])
    x = add_node("Pad", add_node("Transpose", add_node("Gelu", x), perm=[0, 2, 1]), [0, 1, 0] * 2)
    # The second convolution is a matmul over three slices, so that it is in 8 bits too.
    bounds = [(0, -2), (1, -1), (2, 2**31)]
    taps = [add_node("Slice", x, [start], [end], [1], [2]) for start, end in bounds]
    conv2 = encoder.conv2.weight.mT.flatten(1), encoder.conv2.bias
    x = add_node("Gelu", add_linear(add_node("Concat", *taps, axis=2), *conv2))
    frame_count = add_node("Shape", x, start=1, end=2)
    positions = add_node("Slice", encoder.embed_positions.weight, [0], frame_count)
    states = [add_node("Add", x, positions)]
    for layer in encoder.layers:
        attention, x = layer.self_attn, apply_module(states[-1], layer.self_attn_layer_norm)
        qkv = [apply_module(x, getattr(attention, f"{part}_proj")) for part in "qkv"]
        heads = attention.num_heads
        x = add_node("MultiHeadAttention", *qkv, domain="com.microsoft", num_heads=heads)
        residual = add_node("Add", states[-1], apply_module(x, attention.out_proj))
        x = apply_module(apply_module(residual, layer.final_layer_norm), layer.fc1)
        states.append(add_node("Add", residual, apply_module(add_node("Gelu", x), layer.fc2)))
    mean = add_node("Mean", *(states[layer] for layer in layers))
    output = add_node("ReduceMean", mean, [0, 1], keepdims=0)
    ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("bands", output))
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "whisper", *ends, constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=opsets)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    compute_log_mel = build_log_mel(weights, False)
    return lambda clip: session.run(None, {"bands": compute_log_mel(clip)})[0]
