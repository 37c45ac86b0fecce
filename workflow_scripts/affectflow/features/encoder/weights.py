"""Download and validation of an encoder's checkpoint, before any job loads it."""

import json
import warnings
from pathlib import Path
from zipfile import is_zipfile

from safetensors import SafetensorError, safe_open

from affectflow.config.views import EncoderView
from affectflow.errors import InputError

# The entry of config.json that counts each model type's layers.
DEPTH_KEYS = {
    "whisper": "encoder_layers",
    "wav2vec2": "num_hidden_layers",
    "hubert": "num_hidden_layers",
    "wavlm": "num_hidden_layers",
}
# Above this fraction of its depth, Whisper uses padding frames as attention sinks, and without
# padding it uses speech frames. Layers just below score best on emotion, in all four families.
MAX_RELATIVE_DEPTH = 9 / 16
# No other size of Whisper has this many layers, and `approximate` was tuned on this one only.
WHISPER_SMALL_DEPTH = 12
CONFIG_FILES = ["config.json", "preprocessor_config.json", "processor_config.json"]
# A hub repository often holds the same weights in several formats. The first one found is taken.
WEIGHT_FORMATS = [
    ["model.safetensors"],
    ["model.safetensors.index.json", "model-*-of-*.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"],
]
OFFLINE_ADVICE = (
    "To work offline, copy config.json, preprocessor_config.json and model.safetensors from the "
    "model's page on Hugging Face into a directory, and give that as the view's `model`."
)


def fetch_weights(settings: EncoderView) -> Path:
    """Return the directory `settings.model`, or download only the required files from the hub."""
    directory = Path(settings.model).expanduser()
    if not directory.is_dir():
        directory = _find_in_cache(settings.model) or _download_files(settings.model, CONFIG_FILES)
        inspect_checkpoint(directory, settings)
        for patterns in WEIGHT_FORMATS:
            if _list_missing(directory):
                directory = _download_files(settings.model, CONFIG_FILES + patterns)
    inspect_checkpoint(directory, settings)
    if missing := _list_missing(directory):
        raise InputError(f"{settings.model}: has no {missing[0]}. {OFFLINE_ADVICE}")
    for file in list_weight_files(directory):
        _check_weight_file(file)
    return directory.resolve()


def inspect_checkpoint(directory: Path, settings: EncoderView) -> tuple[str, int]:
    """Return the model type and layer count. Raise `InputError` if `settings` do not fit them."""
    try:
        config = json.loads((directory / "config.json").read_bytes())
        model_type = config["model_type"]
        depth = int(config[DEPTH_KEYS[model_type]]) if model_type in DEPTH_KEYS else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{settings.model}: has no usable config.json ({error}). {OFFLINE_ADVICE}"
        ) from error
    if depth is None:
        raise InputError(f"{settings.model}: is a {model_type} model, not {', '.join(DEPTH_KEYS)}.")
    if max(settings.layers or [0]) > depth:
        raise InputError(
            f"{settings.model}: has {depth} layers, but the view's `layers` are {settings.layers}."
            f" Choose from 0 to {depth}, or leave `layers` out."
        )
    return model_type, depth


def resolve_defaults(settings: EncoderView, directory: Path) -> EncoderView:
    """Return `settings` with the defaults that this checkpoint and machine use."""
    model_type, depth = inspect_checkpoint(directory, settings)
    max_layer = max(int(MAX_RELATIVE_DEPTH * depth), 1)
    layers = settings.layers or list(range(max_layer // 2 + 1, max_layer + 1))[-3:]
    if model_type == "whisper" and max(layers) > max_layer:
        warnings.warn(
            f"above layer {max_layer} of {settings.model}, features stop resembling the trained "
            "model's, since clips are not padded here. They tend to score several points lower; "
            "leave `layers` out to stay below.",
            stacklevel=2,
        )
    allows_int8 = model_type == "whisper" and not settings.uses_gpu
    if settings.precision == "int8" and not allows_int8:
        raise InputError(f"{settings.model}: `precision: int8` is for Whisper on a CPU.")
    precision = settings.precision or ("int8" if allows_int8 else "float32")
    if precision == "bf16" and not settings.uses_gpu:
        from affectflow.features.encoder.torch_backend import has_native_bf16

        if not has_native_bf16():  # Emulation runs at a seventh of the speed of float32.
            precision = "float32"
            warnings.warn("this CPU has no bf16, so the encoder computes in float32.", stacklevel=2)
    if settings.approximate and model_type != "whisper":
        raise InputError(f"{settings.model}: `approximate: true` is for Whisper.")
    approximate = settings.approximate
    if approximate is None:
        approximate = model_type == "whisper" and depth == WHISPER_SMALL_DEPTH
    resolved = {"approximate": approximate, "layers": layers, "precision": precision}
    return settings.model_copy(update=resolved)


def list_weight_files(directory: Path) -> list[Path]:
    """Return the files that `transformers` loads from `directory`. Shards may be missing."""
    for name, *shards in WEIGHT_FORMATS:
        if (path := directory / name).is_file():
            try:
                names = json.loads(path.read_bytes())["weight_map"].values() if shards else [name]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{path}: is no list of a checkpoint's files ({error}). {OFFLINE_ADVICE}"
                ) from error
            return [directory / file_name for file_name in sorted(set(names))]
    return []


def _check_weight_file(file: Path) -> None:
    """Read the file's index, which a truncated download or a proxy's error page lacks."""
    try:
        if file.suffix == ".safetensors":
            safe_open(file, "numpy")
        elif not is_zipfile(file):
            raise OSError("PyTorch loads only zip archives")
    except (SafetensorError, OSError) as error:
        # The hub's cache links to a blob, and would link to the same one again.
        raise InputError(
            f"{file.resolve()}: cannot load these weights ({error}). Replace the file, or delete "
            f"it if affectflow downloaded it. {OFFLINE_ADVICE}"
        ) from error


def _list_missing(directory: Path) -> list[str]:
    files = list_weight_files(directory)
    missing = [file.name for file in files if not file.is_file()]
    return missing if files else ["model.safetensors or pytorch_model.bin"]


def _find_in_cache(name: str) -> Path | None:
    """Return a cached snapshot, so that `predict` works offline and ignores hub updates."""
    from huggingface_hub import try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(name, file) for file in CONFIG_FILES[:2]]
    except OSError, ValueError:
        return None  # Not a hub name, or an unreadable cache; the download reports either.
    parents = [Path(path).parent for path in paths if isinstance(path, str)]
    return parents[0] if len(parents) == len(paths) else None


def _download_files(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # Proxy errors and timeouts share no other base class.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{name}: is not a directory (paths are relative to {Path.cwd()}), and could not be "
            f"downloaded. {OFFLINE_ADVICE} Or delete the view from your config, to go on with the "
            f"others. The hub's client said: {cause}"
        ) from error
