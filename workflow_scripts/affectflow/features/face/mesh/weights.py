"""Download and verification of the face mesh's two networks.

Google publishes them inside old releases of MediaPipe, under the Apache licence. These do not run
on this Python, so pip only downloads a wheel, and the two files are extracted by their hashes.
"""

import hashlib
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from affectflow.config.views import MESH_RELEASE, MeshView
from affectflow.core.files import replace_atomically
from affectflow.errors import InputError

# The detector's file and the mesh's, with their SHA-256.
CHECKSUMS = {
    "face_detection_full_range_sparse.tflite": (
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1"
    ),
    "face_landmark_with_attention.tflite": (
        "e06a804e0144f9929eda782122916b35d60c697c3c9344013ca2bbe76a6ce2b4"
    ),
}
# Every machine takes the same wheel, since none of its code is run.
PIP_DOWNLOAD = (
    "-P -m pip download --quiet --disable-pip-version-check --no-input --retries 2 --no-deps"
    " --only-binary :all: --python-version 3.12 --platform manylinux2014_x86_64"
    " --platform manylinux_2_28_x86_64"
)
# Old releases get deleted. The others are tried newest first, starting at the last known match.
REQUIREMENTS = (MESH_RELEASE, "mediapipe<=0.10.21", "mediapipe>0.10.21")
ADVICE = (
    "To work offline, run `python -m affectflow.features.face.mesh` on a machine with a network."
    " Copy the directory that it prints to this machine, and name the copy in the view's `weights`."
)


def fetch_weights(settings: MeshView) -> Path:
    """Return the directory `settings.weights`, or a cache directory that is filled once."""
    directory = Path(settings.weights).expanduser().resolve() if settings.weights else _fill_cache()
    list_weight_files(directory)
    return directory


def list_weight_files(directory: Path) -> list[Path]:
    """Return the detector's file and the mesh's. Raise `InputError` unless checksums match."""
    files = [directory / name for name in CHECKSUMS]
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such file. {ADVICE}")
        if not _is_intact(file):
            raise InputError(f"{file}: is damaged, or is not the one in {MESH_RELEASE}. {ADVICE}")
    return files


def _is_intact(file: Path) -> bool:
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == CHECKSUMS[file.name]


def _fill_cache() -> Path:
    from huggingface_hub import cached_assets_path

    try:
        # Beside the weights of the other views, so that HF_HOME moves them all.
        directory = Path(cached_assets_path("affectflow", "mesh"))
        if not all(_is_intact(directory / name) for name in CHECKSUMS):
            _download_networks(directory)
    except OSError as error:
        raise InputError(
            f"the face mesh's networks cannot be kept in the cache ({error})."
            f" Set HF_HOME to a directory that you can write to. {ADVICE}"
        ) from error
    return directory


def _download_networks(directory: Path) -> None:
    """Try releases until `directory` holds both networks. Jobs may do this concurrently."""
    rejected_versions: list[str] = []
    pip_errors = []
    for requirement in REQUIREMENTS:
        while True:
            with TemporaryDirectory() as scratch:
                specifier = ",!=".join([requirement, *rejected_versions])
                command = [sys.executable, *PIP_DOWNLOAD.split(), "--dest", scratch, specifier]
                pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
                if pip.returncode or not (wheels := list(Path(scratch).glob("*.whl"))):
                    pip_errors.append(pip.stderr.strip().rpartition("\n")[2])
                    break
                _extract_networks(wheels[0], directory)
            if all(_is_intact(directory / name) for name in CHECKSUMS):
                return
            rejected_versions.append(wheels[0].name.split("-")[1])
    cause = f"pip said: {pip_errors[0]}"
    if rejected_versions:
        cause = f"They are not in MediaPipe {', '.join(rejected_versions)}, and pip found no other."
    raise InputError(f"the face mesh's networks could not be downloaded. {ADVICE} {cause}")


def _extract_networks(wheel: Path, directory: Path) -> None:
    """Write each network that `wheel` holds with the expected SHA-256, under whatever name."""
    names = {digest: name for name, digest in CHECKSUMS.items()}
    with suppress(BadZipFile, zlib.error), ZipFile(wheel) as archive:
        for member in archive.namelist():
            content = archive.read(member) if member.endswith(".tflite") else b""
            if name := names.get(hashlib.sha256(content).hexdigest()):
                with replace_atomically(directory / name) as temporary:
                    temporary.write_bytes(content)
