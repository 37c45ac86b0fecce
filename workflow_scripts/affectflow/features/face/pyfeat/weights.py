"""Download and validation of py-feat's two weight files, before any long job starts."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from affectflow.config.views import PyfeatView
from affectflow.errors import InputError

# The detector's and the network's: hub repositories and file names, as py-feat 2.1.5 asks for them.
SOURCES = {
    "py-feat/retinaface_r34": ("model.safetensors", "retinaface_r34.safetensors"),
    "py-feat/face_multitask_v2": ("face_multitask_v28.safetensors",),
}
ADVICE = (
    "To work offline, download "
    + " and ".join(f"{names[0]} from the hub's {source}" for source, names in SOURCES.items())
    + " into one directory, and name it in the view's `weights`."
    " Or use `extractor: mesh`, which does not need them."
)


def fetch_weights(settings: PyfeatView) -> Path:
    """Return the directory `settings.weights`, or one in the hub's cache that is filled once."""
    directory = Path(settings.weights).expanduser().resolve() if settings.weights else _fill_cache()
    list_weight_files(directory)
    return directory


def list_weight_files(directory: Path) -> list[Path]:
    """Return the detector's file and the network's. Raise `InputError` unless both are intact."""
    files = []
    for names in SOURCES.values():
        if (file := _find_first_file(directory, names)) is None:
            raise InputError(f"{directory / names[0]}: no such file. {ADVICE}")
        try:
            safe_open(file, "numpy")
        except (SafetensorError, OSError) as error:
            raise InputError(f"{file}: is not a whole weight file ({error}). {ADVICE}") from error
        files.append(file)
    return files


def _find_first_file(directory: Path, names: tuple[str, ...]) -> Path | None:
    return next((directory / name for name in names if (directory / name).is_file()), None)


def _fill_cache() -> Path:
    from huggingface_hub import cached_assets_path, hf_hub_download

    try:
        directory = Path(cached_assets_path("affectflow", "py-feat"))
    except OSError as error:
        raise InputError(f"py-feat's weights cannot be cached ({error}). {ADVICE}") from error
    for source, names in SOURCES.items():
        failures = []
        for name in names:
            if _find_first_file(directory, names) is None:
                try:
                    hf_hub_download(source, name, local_dir=directory)
                except Exception as error:  # Proxy errors and timeouts share no other base class.
                    failures.append(str(error).partition("\n")[0] or type(error).__name__)
        if len(failures) == len(names):
            raise InputError(
                f"py-feat's weights could not be downloaded from {source}. {ADVICE}"
                f" The hub's client said: {failures[0]}"
            )
    return directory
