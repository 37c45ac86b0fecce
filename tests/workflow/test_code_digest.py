import shutil
import sys
from importlib import metadata

import pytest

from affectflow.features.registry import EXTRACTORS
from affectflow.workflow import code_digest
from affectflow.workflow.config import load_config
from affectflow.workflow.planning import make_plan

FILES = {
    "__init__.py": "",
    "job.py": "from affectflow.config.views import View\nfrom affectflow import extractor\n",
    "config/__init__.py": "",
    "config/views.py": "import yaml\nfrom affectflow import other\nclass View: pass\n",
    "extractor/__init__.py": "from .network import run\n",
    "extractor/network.py": "def run():\n    import numpy\n    from ..shared.sums import add\n",
    "shared/__init__.py": "",
    "shared/sums.py": "from . import digits\nTEMPLATE = 'page.html'\n",
    "shared/digits.py": "",
    "shared/page.html": "{% include 'scripts/page.js' %}\n",
    "shared/scripts/page.js": "",
    "shared/unused.js": "",
    "shared/unused.py": "",
    "other.py": "",
}
UNREACHED = {"config/__init__.py", "config/views.py", "other.py"}
UNREACHED |= {"shared/unused.js", "shared/unused.py"}
EXTRACTION_JOBS = ("cuts", "audio_features", "video_frames")


def clear_caches(*functions):
    for function in functions or vars(code_digest).values():
        if hasattr(function, "cache_clear") and function.__module__.startswith("affectflow."):
            function.cache_clear()


@pytest.fixture
def package(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "affectflow" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "affectflow" / name).write_text(text)
    monkeypatch.setattr(code_digest, "PACKAGE", tmp_path / "affectflow")
    yield tmp_path / "affectflow"
    clear_caches()


def hash_job():
    clear_caches(*vars(code_digest).values())
    return code_digest.compute_code_digest("affectflow.job")


@pytest.mark.parametrize("name", FILES)
def test_an_edit_counts_if_the_job_reaches_the_file(package, name):
    before = hash_job()
    (package / name).write_text(FILES[name] + "EDITED = 1\n")
    assert (hash_job() == before) == (name in UNREACHED)


@pytest.mark.parametrize(
    "source, is_equivalent",
    [
        ('"""Doc."""\ndef f(x):\n    """Doc."""\n    return g([ (x) ], "a")  # Comment.', True),
        ("def f(x): return g([x, 'a'])", False),
        ("def f(x): return g(['x'], 'a')", False),
        ("def f(x): return g([x], 'b')", False),
    ],
)
def test_only_the_syntax_tree_counts(package, source, is_equivalent):
    (package / "shared/digits.py").write_text("def f(x): return g([x], 'a')")
    before = hash_job()
    (package / "shared/digits.py").write_text(source)
    assert (hash_job() == before) == is_equivalent


def test_a_relative_import_is_no_library(package):
    assert list(hash_job().versions) == ["numpy"]


def test_versions_come_from_the_distributions_that_provide_an_import(package, monkeypatch):
    def install(name, version):
        (directory := package.parent / f"{name}.dist-info").mkdir(exist_ok=True)
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (directory / "RECORD").write_text("imaging.abi3.so,,\n")
        clear_caches()
        return hash_job().versions

    monkeypatch.setattr(sys, "path", [str(package.parent)])
    (package / "job.py").write_text("import imaging")
    assert hash_job().versions == {"imaging": "not installed"}
    assert install("Imaging_Lite", "1.0") == {"imaging-lite": "1.0"}
    assert install("Imaging_Lite", "1.1") == {"imaging-lite": "1.1"}
    assert install("imaging_full", "2.0") == {"imaging-full": "2.0", "imaging-lite": "1.1"}


def test_every_library_of_the_mesh_has_a_version():
    versions = code_digest.compute_code_digest("affectflow.features.face.mesh").versions
    assert any(name.startswith("opencv") for name in versions)
    assert versions == {name: metadata.version(name) for name in versions}


@pytest.mark.slow
def test_edits_to_settings_and_registries_rerun_only_the_jobs_that_use_them(tmp_path, monkeypatch):
    package = shutil.copytree(
        code_digest.PACKAGE, tmp_path / "affectflow", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(code_digest, "PACKAGE", package)
    monkeypatch.chdir(tmp_path)
    views = {name: {"extractor": name} for name in ("compare", "compare_6373", "mesh")}
    config = load_config(
        {"corpora": {"c": {"format": "recola", "synthetic": True, "views": views}}}
    )

    def plan_tasks():
        clear_caches(*vars(code_digest).values())
        return make_plan(config, check_extras=False).task_files

    before = plan_tasks()
    for name, old, new in [
        ("features/registry.py", "memory_mb=3000", "memory_mb=9000"),
        ("features/registry.py", "the functionals of ComParE", "all functionals of ComParE"),
        ("features/registry.py", '"speech": ', '"new": ExtractorEntry("", ""), "speech": '),
        ("config/views.py", "    | TableView", "    | TableView | NewView"),
        ("config/views.py", "give left, top", "give the left, top"),
        ("config/corpora.py", 'ClassVar[str] = "arousal"', 'ClassVar[str] = "valence"'),
        ("__init__.py", '__version__ = "', '__version__ = "9'),
    ]:
        source = (package / name).read_text()
        assert old in source
        (package / name).write_text(source.replace(old, new))
    monkeypatch.setitem(EXTRACTORS, "compare", EXTRACTORS["prosody"])
    summariser = EXTRACTORS["mocap"].summariser
    monkeypatch.setitem(EXTRACTORS, "mesh", EXTRACTORS["mesh"]._replace(summariser=summariser))
    after = plan_tasks()
    clear_caches()
    changed = {job for job in before if before[job] != after[job]}
    assert {job for job in changed if job.startswith(EXTRACTION_JOBS)} == {
        "audio_features c/compare"
    }
    assert {"frame_features c/mesh", "segments c", "report all"} <= changed
