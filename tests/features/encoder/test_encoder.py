"""Tiny random checkpoints of each family, against stock transformers on one unpadded clip."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn.functional import avg_pool1d, gelu, layer_norm

from affectflow.config.views import EncoderView
from affectflow.datasets.dataset import View
from affectflow.errors import InputError
from affectflow.features.base import Chunk
from affectflow.features.encoder import Extractor
from affectflow.features.encoder.approximation import prune_mlp
from affectflow.features.encoder.weights import fetch_weights, list_weight_files, resolve_defaults
from affectflow.features.encoder.whisper import build_mel_filters
from affectflow.features.weights_digest import compute_weights_digest
from affectflow.model.predict import predict
from train_corpus import make_labels, run_experiment

# These checkpoints are so shallow that most of their layers count as high.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:above layer")]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEPTH = 3
WAV2VEC2_CLASSES = {
    "wav2vec2": ("Wav2Vec2Config", "Wav2Vec2ForCTC"),
    "hubert": ("HubertConfig", "HubertModel"),
    "wavlm": ("WavLMConfig", "WavLMModel"),
}
ARCHITECTURES = ["whisper", *WAV2VEC2_CLASSES, *(f"{family}-large" for family in WAV2VEC2_CLASSES)]


def build_random_model(architecture):
    if architecture == "whisper":
        config = transformers.WhisperConfig(
            d_model=32,
            encoder_layers=DEPTH,
            encoder_attention_heads=2,
            encoder_ffn_dim=64,
            decoder_layers=1,
            decoder_attention_heads=2,
            decoder_ffn_dim=8,
        )
        model = transformers.WhisperForConditionalGeneration(config)
        return model, transformers.WhisperFeatureExtractor()
    family, _, large = architecture.partition("-")
    config_class, model_class = (getattr(transformers, name) for name in WAV2VEC2_CLASSES[family])
    config = config_class(
        hidden_size=32,
        num_hidden_layers=DEPTH,
        num_attention_heads=2,
        intermediate_size=64,
        conv_dim=(8,) * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=2,
        do_stable_layer_norm=bool(large),
        feat_extract_norm="layer" if large else "group",
    )
    return model_class(config), transformers.Wav2Vec2FeatureExtractor(do_normalize=bool(large))


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    checkpoints = {}
    torch.manual_seed(0)
    for architecture in ARCHITECTURES:
        model, processor = build_random_model(architecture)
        with torch.no_grad():
            # Fresh biases are 0 and fresh norms are all alike, which would hide a mix-up.
            for weight in model.parameters():
                weight += 0.1 * torch.randn_like(weight)
        directory = tmp_path_factory.mktemp(architecture)
        model.save_pretrained(directory)
        processor.save_pretrained(directory)
        checkpoints[architecture] = directory, model.eval().base_model, processor
    return checkpoints


@pytest.fixture(autouse=True)
def force_bf16(monkeypatch):
    """PyTorch emulates bf16 where the CPU lacks it, which these tiny networks can afford."""
    monkeypatch.setattr("affectflow.features.encoder.torch_backend.has_native_bf16", lambda: True)


def load_encoder(directory, **options):
    settings = EncoderView(
        model=str(directory), **{"layers": [1, 2], "precision": "float32", **options}
    )
    return Extractor(settings, fetch_weights(settings))


def make_noise(*seconds):
    """Clips whose loudness differs by 60 dB, so that a shared clamp or norm would show."""
    rng = np.random.default_rng(0)
    return [
        (rng.standard_normal(int(16000 * length)) * 0.3 / 1000 ** (index % 2)).astype(np.float32)
        for index, length in enumerate(seconds)
    ]


@torch.no_grad()
def compute_reference_means(model, processor, clip):
    if model.config.model_type != "whisper":
        inputs = processor(clip, sampling_rate=16000, return_tensors="pt").input_values
        output = model(inputs, output_hidden_states=True)
    else:
        # The stock encoder takes one length only, so it is built for this clip's.
        bands = processor(clip, sampling_rate=16000, max_length=len(clip), return_tensors="pt")
        frames = bands.input_features.shape[-1] // 2
        config = transformers.WhisperConfig(
            **{**model.config.to_dict(), "max_source_positions": frames}
        )
        encoder, weights = type(model.encoder)(config).eval(), model.encoder.state_dict()
        weights["embed_positions.weight"] = weights["embed_positions.weight"][:frames]
        encoder.load_state_dict(weights)
        output = encoder(bands.input_features, output_hidden_states=True)
    states = [*output.hidden_states[:DEPTH], output.last_hidden_state]
    return torch.cat(states).mean(dim=1).numpy()


@needs_gpu
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bf16", 0.05)])
def test_a_gpu_gives_what_stock_transformers_gives_on_a_cpu(
    checkpoints, architecture, precision, tolerance
):
    directory, model, processor = checkpoints[architecture]
    clips = make_noise(1.5, 0.1, 0.62, 1.5)
    results = load_encoder(directory, device="cuda", precision=precision).describe(clips)
    for clip, features in zip(clips, results, strict=True):
        expected = compute_reference_means(model, processor, clip)[[1, 2]].mean(axis=0)
        np.testing.assert_allclose(features.values, expected, atol=tolerance)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("layers", [[0], [1, 2], [0, DEPTH]])
def test_a_batch_equals_stock_transformers_clip_by_clip(checkpoints, architecture, layers):
    directory, model, processor = checkpoints[architecture]
    clips = make_noise(1.5, 0.1, 0.62, 1.5)
    results = load_encoder(directory, layers=layers).describe(clips)
    for clip, features in zip(clips, results, strict=True):
        expected = compute_reference_means(model, processor, clip)[layers].mean(axis=0)
        np.testing.assert_allclose(features.values, expected, atol=1e-4)
        assert len(set(features.names)) == len(expected)


@torch.no_grad()
def compute_approximate_reference(model, processor, clip):
    """Stock layers 1 and 2, standardised, with pruned units zeroed and pooling between them."""
    encoder = copy.deepcopy(model.encoder)
    for layer in encoder.layers:
        modules = layer.final_layer_norm, layer.fc1, layer.fc2
        (_, kept_biases), _ = prune_mlp(*((m.weight.numpy(), m.bias.numpy()) for m in modules))
        layer.fc2.weight *= torch.isin(layer.fc1.bias, torch.tensor(kept_biases))
    bands = processor(clip, sampling_rate=16000, max_length=len(clip), return_tensors="pt")
    frames = gelu(encoder.conv2(gelu(encoder.conv1(bands.input_features)))).mT
    first = encoder.layers[0](frames + encoder.embed_positions.weight[: frames.shape[1]], None)
    second = encoder.layers[1](avg_pool1d(first.mT, 2, ceil_mode=True).mT, None)
    unmerged = second.repeat_interleave(2, dim=1)[:, : first.shape[1]]
    return layer_norm(torch.cat([first, unmerged]), first.shape[2:]).mean(dim=(0, 1)).numpy()


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "float32", 1e-4),
        ("cpu", "int8", 0.05),
        ("batched cpu", "float32", 1e-4),
        pytest.param("cuda", "float32", 1e-4, marks=needs_gpu),
        pytest.param("cuda", "bf16", 0.05, marks=needs_gpu),
    ],
)
def test_approximate_equals_stock_layers_with_pruning_and_pooling(
    checkpoints, device, precision, tolerance
):
    directory, model, processor = checkpoints["whisper"]
    encoder = load_encoder(
        directory, approximate=True, precision=precision, device=device.split()[-1]
    )
    if device == "batched cpu":  # The batched front end and padded attention of a GPU.
        encoder._network._backend.is_gpu = True
    clips = make_noise(1.5, 0.1, 0.633, 1.489)
    for clip, actual in zip(clips, encoder._pool_clips(clips), strict=True):
        expected = compute_approximate_reference(model, processor, clip)
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_approximate_features_are_linear_in_the_gain_and_ignore_outer_pauses(checkpoints):
    encoder = load_encoder(checkpoints["whisper"][0], approximate=True)
    [clip] = make_noise(1)
    clip -= clip.mean()
    clips = [np.pad(clip, 8000), np.pad(clip, 16000), np.pad(clip / 10, 8000), 0 * clip]
    loud, padded, quiet, silent = (features.values for features in encoder.describe(clips))
    np.testing.assert_allclose(padded, loud, atol=1e-3)
    np.testing.assert_allclose(loud - quiet, 20 * encoder.gain_response, atol=1e-3)
    assert abs(loud - quiet).max() > 0.05 and np.isfinite(silent).all()
    assert load_encoder(checkpoints["whisper"][0]).gain_response is None


@pytest.mark.parametrize("architecture", ["whisper", "wav2vec2", "wavlm"])
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_features_are_independent_of_the_batch(checkpoints, architecture, precision):
    encoder = load_encoder(checkpoints[architecture][0], precision=precision)
    clips = make_noise(2.013, 0.1, 7.5, 0.777, 3, 0.31)
    for clip, batched in zip(clips, encoder.describe(clips), strict=True):
        separate = encoder.describe([clip])[0].values
        np.testing.assert_allclose(
            batched.values, separate, atol=1e-3 if precision == "bf16" else 1e-5
        )


@pytest.mark.parametrize("approximate", [False, True])
def test_int8_features_are_bitwise_independent_of_the_batch(checkpoints, approximate):
    encoder = load_encoder(checkpoints["whisper"][0], precision="int8", approximate=approximate)
    clips = make_noise(2.013, 0.1, 7.5, 0.777, 3, 0.31)
    for clip, batched in zip(clips, encoder.describe(clips), strict=True):
        np.testing.assert_array_equal(batched.values, encoder.describe([clip])[0].values)


@pytest.mark.parametrize(
    ("architecture", "low_precision"),
    [("whisper", "int8"), ("whisper", "bf16"), ("hubert", "bf16"), ("wavlm-large", "bf16")],
)
def test_a_lower_precision_is_close_to_float32(checkpoints, architecture, low_precision):
    exact, approximate = (
        load_encoder(checkpoints[architecture][0], precision=precision)
        .describe(make_noise(1))[0]
        .values
        for precision in ("float32", low_precision)
    )
    assert 0 < np.linalg.norm(approximate - exact) < 0.02 * np.linalg.norm(exact)


def test_a_cpu_without_bf16_computes_and_records_float32(checkpoints, monkeypatch):
    monkeypatch.setattr("affectflow.features.encoder.torch_backend.has_native_bf16", lambda: False)
    directory = checkpoints["whisper"][0]
    with pytest.warns(UserWarning, match="no bf16"):
        [actual] = load_encoder(directory, precision="bf16").describe(make_noise(1))
        recorded = resolve_defaults(EncoderView(model=str(directory), precision="bf16"), directory)
    np.testing.assert_array_equal(
        actual.values, load_encoder(directory).describe(make_noise(1))[0].values
    )
    assert recorded.precision == "float32"


@pytest.mark.parametrize("architecture", ["whisper", "wav2vec2"])
def test_a_long_clip_is_the_mean_of_equal_parts(checkpoints, architecture):
    directory, model, processor = checkpoints[architecture]
    halves = make_noise(15.5, 15.5)
    expected = np.mean(
        [compute_reference_means(model, processor, half)[[1, 2]] for half in halves], (0, 1)
    )
    (features,) = load_encoder(directory).describe([np.concatenate(halves)])
    np.testing.assert_allclose(features.values, expected, atol=1e-4)


def test_silence_and_no_clips(checkpoints):
    encoder = load_encoder(checkpoints["wav2vec2-large"][0])
    assert np.isfinite(encoder.describe([np.zeros(1600, np.float32)])[0].values).all()
    assert encoder.describe([]) == []


@pytest.fixture
def checkpoint(checkpoints, tmp_path):
    return shutil.copytree(checkpoints["whisper"][0], tmp_path / "copy")


def drop_weights(directory, part):
    weights = load_file(directory / "model.safetensors")
    remaining = {name: weight.clone() for name, weight in weights.items() if part not in name}
    save_file(remaining, directory / "model.safetensors", {"format": "pt"})


def test_a_checkpoint_in_bf16_loads_like_its_float32_copy(checkpoint):
    weights, features = load_file(checkpoint / "model.safetensors"), []
    rounded = {name: weight.bfloat16() for name, weight in weights.items()}
    for dtype in (torch.bfloat16, torch.float32):
        save_file({k: v.to(dtype) for k, v in rounded.items()}, checkpoint / "model.safetensors")
        features.append(load_encoder(checkpoint, precision="int8").describe(make_noise(1))[0])
    np.testing.assert_array_equal(features[0].values, features[1].values)


def test_layers_above_the_selected_ones_are_not_loaded(checkpoint):
    before = load_encoder(checkpoint).describe(make_noise(1))[0].values
    drop_weights(checkpoint, "encoder.layers.2.")
    np.testing.assert_array_equal(
        load_encoder(checkpoint).describe(make_noise(1))[0].values, before
    )
    with pytest.raises(InputError, match=r"lacks weights, such as layers\.2"):
        load_encoder(checkpoint, layers=[3])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "no usable config.json"),
        ("config.json", "[", "no usable config.json"),
        ("config.json", json.dumps({"model_type": "bert"}), "is a bert model"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "cut short", "cannot load"),
    ],
)
def test_an_invalid_checkpoint_is_rejected(checkpoint, name, content, message):
    (checkpoint / name).unlink() if content is None else (checkpoint / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_encoder(checkpoint)


def test_only_waveform_models_need_a_preprocessor_config(checkpoints, checkpoint, tmp_path):
    hubert = shutil.copytree(checkpoints["hubert"][0], tmp_path / "other")
    for directory in (checkpoint, hubert):
        (directory / "preprocessor_config.json").unlink()
    assert load_encoder(checkpoint).describe(make_noise(1))
    with pytest.raises(InputError, match="cannot load"):
        load_encoder(hubert)


@pytest.mark.parametrize("bands", [80, 128])
def test_the_mel_filters_are_the_stock_ones(bands):
    stock = transformers.WhisperFeatureExtractor(feature_size=bands).mel_filters
    np.testing.assert_allclose(build_mel_filters(bands), stock, atol=1e-8)


def test_layers_and_devices_that_do_not_exist_are_refused(checkpoint):
    with pytest.raises(InputError, match="has 3 layers"):
        fetch_weights(EncoderView(model=str(checkpoint), layers=[4]))
    with pytest.raises(InputError, match="no such GPU"):
        load_encoder(checkpoint, device="cuda:99")


@pytest.mark.parametrize(
    "formats", [["model.safetensors", "pytorch_model.bin"], ["pytorch_model.bin"]]
)
def test_only_one_format_of_weights_is_downloaded(checkpoint, tmp_path, monkeypatch, formats):
    cache = tmp_path / "cache"
    cache.mkdir()
    torch.save(load_file(checkpoint / "model.safetensors"), checkpoint / "pytorch_model.bin")
    available = {"config.json", "preprocessor_config.json", "generation_config.json", *formats}

    def snapshot_download(name, allow_patterns):
        for file in available & set(allow_patterns):
            shutil.copy(checkpoint / file, cache)
        return str(cache)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    downloaded = load_encoder("someone/model").describe(make_noise(1))[0].values
    fetched = {file.name for file in cache.iterdir()}
    assert fetched == {"config.json", "preprocessor_config.json", formats[0]}
    np.testing.assert_array_equal(
        downloaded, load_encoder(checkpoint).describe(make_noise(1))[0].values
    )


def test_a_cached_checkpoint_needs_no_network(checkpoint, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--someone--model"
    snapshot = shutil.copytree(checkpoint, repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    assert fetch_weights(EncoderView(model="someone/model", layers=[1])) == snapshot


def test_a_model_finds_its_checkpoint_from_any_directory_and_rejects_other_weights(
    checkpoint, tmp_path, monkeypatch
):
    clips = make_noise(*np.linspace(0.2, 0.5, 6))
    files = [tmp_path / f"{number}.wav" for number in range(len(clips))]
    for file, clip in zip(files, clips, strict=True):
        soundfile.write(file, clip, 16000, "FLOAT")
    rows = load_encoder(checkpoint).describe(clips)
    settings = {
        "extractor": "encoder",
        "model": checkpoint.name,
        "layers": [1, 2],
        "device": "cuda",
    }
    settings["precision"] = "float32"
    metadata = {
        "settings": settings,
        "weights": compute_weights_digest(list_weight_files(checkpoint)),
    }
    view = View(np.array([row.values for row in rows]), list(rows[0].names), metadata)
    monkeypatch.chdir(tmp_path)
    run_experiment(tmp_path, make_labels([0, 1] * 3, list("aabbcc")), {"speech": view})

    monkeypatch.chdir(checkpoint)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    expected = pd.read_csv(tmp_path / "labels.csv")["p_calm"]
    np.testing.assert_allclose(predict(tmp_path, files).table["p_calm"], expected, atol=1e-4)
    drop_weights(checkpoint, "decoder")
    with pytest.raises(InputError, match="not the weights"):
        predict(tmp_path, files)


@pytest.mark.parametrize(
    ("architecture", "approximate"), [("whisper", False), ("whisper", True), ("wavlm", False)]
)
def test_windows_equal_separate_encoding_where_they_coincide_with_a_tile(
    checkpoints, architecture, approximate
):
    encoder = load_encoder(checkpoints[architecture][0], approximate=approximate)
    [waveform] = make_noise(5)
    windows = [(first, first + 16000) for first in range(0, 64001, 1600)]
    shared = np.array([f.values for f in encoder.describe_windows(Chunk(waveform, windows, 16000))])
    separate = np.array(encoder._pool_clips([waveform[a:b] for a, b in windows]))
    np.testing.assert_allclose(shared[::5], separate[::5], atol=1e-5)
    np.testing.assert_allclose(shared, separate, atol=0.25 * separate.std())
    [single] = encoder.describe_windows(Chunk(waveform, windows[9:10], 16000))
    np.testing.assert_allclose(single.values, shared[9], atol=1e-5)
