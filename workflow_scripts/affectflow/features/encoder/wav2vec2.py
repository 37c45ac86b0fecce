"""wav2vec2, HuBERT and WavLM: the layers of `transformers`, on packed, unpadded clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from affectflow.features.encoder.torch_backend import FloatLinear, TorchBackend
from affectflow.media.audio import SAMPLE_RATE


class Wav2Vec2Encoder:
    max_samples = 30 * SAMPLE_RATE

    def __init__(
        self, directory: Path, layers: Sequence[int], backend: TorchBackend, is_top_selected: bool
    ) -> None:
        """Load the checkpoint's front end, and its layers up to the highest of `layers`."""
        # The omitted layers would otherwise be logged as unexpected keys.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model, loading_info = transformers.AutoModel.from_pretrained(
            directory,
            dtype=torch.float32,
            local_files_only=True,
            output_loading_info=True,
            num_hidden_layers=max(layers),
        )
        # transformers initialises missing weights randomly. Only training uses the mask embedding.
        for name in sorted(set(loading_info["missing_keys"]) - {"masked_spec_embed"}):
            raise KeyError(name)
        self._model = model.eval().requires_grad_(False).to(backend.device)
        self._selected, self._dtype = layers, backend.dtype
        self._preprocessor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(directory)
        # The large models normalise after their last layer, and the base models before their first.
        norms = [model.encoder.layer_norm, torch.nn.Identity()]
        self._first_norm, final_norm = norms[:: -1 if model.config.do_stable_layer_norm else 1]
        self._last_norm = final_norm if is_top_selected else torch.nn.Identity()
        for parent in list(model.encoder.layers.modules()):
            for name, child in list(parent.named_children()):
                # WavLM's attention reads its projections' weights, and never calls them.
                if isinstance(child, torch.nn.Linear) and not hasattr(parent, "gru_rel_pos_linear"):
                    setattr(parent, name, FloatLinear(child.weight, child.bias, self._dtype))
        for layer in model.encoder.layers:
            layer.attention = PerClipAttention(layer.attention)

    @torch.inference_mode()
    def encode_clips(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        # The cache computes the weight-normalised positional filter once for all clips.
        with torch.nn.utils.parametrize.cached():
            inputs = [self._embed_waveform(clip) for clip in clips]
        states = self._compute_hidden_states(inputs)
        states[-1] = self._last_norm(states[-1])
        mean = torch.stack([states[layer].float() for layer in self._selected]).mean(dim=0)
        return [frames.numpy() for frames in mean.cpu().split(list(map(len, inputs)))]

    def _embed_waveform(self, samples: np.ndarray) -> torch.Tensor:
        """Embed one clip, since normalisation and convolution padding depend on its extent."""
        model = self._model
        inputs = self._preprocessor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        features = model.feature_extractor(inputs.input_values.to(model.device))
        frames = model.feature_projection(features.mT)
        frames = frames[0] if isinstance(frames, tuple) else frames
        return self._first_norm(frames + model.encoder.pos_conv_embed(frames))[0]

    def _compute_hidden_states(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        hidden = torch.cat(clips)[None]
        states = [hidden[0]]
        kwargs: dict[str, Any] = {}
        with torch.autocast(hidden.device.type, torch.bfloat16, self._dtype == torch.bfloat16):
            for layer in self._model.encoder.layers:
                layer.attention.lengths = [len(clip) for clip in clips]
                hidden = layer(hidden, attention_mask=None, **kwargs)
                if isinstance(hidden, tuple):
                    hidden, *biases = hidden
                    kwargs = {"position_bias": biases[0]} if biases else {}
                states.append(hidden[0])
        return states


class PerClipAttention(torch.nn.Module):
    """Applies attention, a layer's only operation across frames, to each packed clip."""

    def __init__(self, attention: torch.nn.Module) -> None:
        super().__init__()
        self.attention = attention
        self.lengths: list[int] = []

    def forward(
        self, hidden_states: torch.Tensor, position_bias: Any = None, **_: Any
    ) -> tuple[Any, ...]:
        clips = hidden_states.split(self.lengths, dim=1)
        if position_bias is None:
            results = [self.attention(clip) for clip in clips]
        else:
            pairs = zip(clips, position_bias, strict=True)
            results = [self.attention(clip, position_bias=bias) for clip, bias in pairs]
        # WavLM's first layer also returns each clip's position bias, for the later ones.
        outputs, _weights, *biases = zip(*results, strict=True)
        return torch.cat(outputs, dim=1), None, *biases
