"""`extractor: custom`: its errors, its code digest, and a model that is trained on it."""

import sys
from pathlib import Path

import numpy as np
import pytest

from affectflow.cli import main
from affectflow.config.views import CustomView
from affectflow.errors import InputError
from affectflow.features.registry import load_extractor
from affectflow.model.predict import predict
from affectflow.workflow import code_digest
from affectflow.workflow.config import load_config
from affectflow.workflow.planning import make_plan
from workflow_helpers import Project, write_clips

MODULES = {
    "lab_extractor.py": """
from lab_tools import levels
class Lab:
    def describe(self, clips):
        return [{"rms": levels.compute_rms(clip), "peak": abs(clip).max()} for clip in clips]
""",
    "lab_tools/levels.py": "import numpy\ndef compute_rms(clip): return numpy.std(clip)\n",
    "lab_unused.py": "",
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("lab_tools").mkdir()
    for name, source in MODULES.items():
        Path(name).write_text(source)
    yield
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


def make_config(class_name="lab_extractor:Lab"):
    views = {"lab": {"extractor": "custom", "class": class_name}}
    return {"corpora": {"c": {"format": "manifest", "path": "list.csv", "views": views}}}


def load_lab_extractor():
    return load_extractor(CustomView.model_validate({"class": "lab_extractor:Lab"}))


def plan_tasks(class_name="lab_extractor:Lab"):
    if not Path("list.csv").exists():
        write_clips(Path(), speakers=1, clips=2).to_csv("list.csv", index=False)
    return make_plan(load_config(make_config(class_name)), check_extras=False).task_files


@pytest.mark.parametrize(
    "class_name, cause",
    [
        ("lab_extractor.Lab", "module:Class"),
        ("lab_extractor.py:Lab", "module:Class"),
        ("lab_missing:Lab", "no lab_missing.py"),
        ("lab_tools.missing:Lab", "no lab_tools/missing.py"),
        ("lab_invalid:Lab", "lab_invalid.py.*line 1"),
    ],
)
def test_planning_rejects_a_module_that_cannot_be_imported(class_name, cause):
    Path("lab_invalid.py").write_text("class Lab")
    with pytest.raises(InputError, match=cause):
        plan_tasks(class_name)


@pytest.mark.parametrize(
    "source, cause",
    [
        ("", "no attribute 'Lab'"),
        ("import lab_missing", "lab_missing"),
        ("class Lab: pass", "describe"),
        ("class Lab:\n def __init__(self, size): pass\n describe = None", "size"),
    ],
)
def test_a_class_that_cannot_be_loaded_is_an_input_error(source, cause):
    Path("lab_extractor.py").write_text(source)
    with pytest.raises(InputError, match=f"lab_extractor:Lab.*{cause}"):
        load_lab_extractor()


@pytest.mark.parametrize(
    "output, cause",
    [
        ("[{'a': 1}]", "1 results for 2 clips"),
        ("clips", "not ndarray"),
        ("[{'a': [1, 2]}] * 2", "one number"),
        ("[{'a': 'loud'}] * 2", "loud"),
        ("[{'segment': 1}] * 2", "names"),
        ("[{0: 1}] * 2", "names"),
        ("[{'a': 1}, {'b': 1}]", "same feature names"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_invalid_output_is_an_input_error(output, cause):
    Path("lab_extractor.py").write_text(f"class Lab:\n def describe(self, clips): return {output}")
    with pytest.raises(InputError, match=f"lab_extractor:Lab.describe.*{cause}"):
        load_lab_extractor().describe([np.ones(1600, np.float32)] * 2)


def test_the_digest_covers_the_module_its_neighbours_and_its_libraries():
    def find_changed_jobs(file, line):
        before = plan_tasks()
        Path(file).write_text(f"{MODULES[file]}{line}\n")
        code_digest._find_unit.cache_clear()
        code_digest._load_units.cache_clear()
        return {job for job, _ in plan_tasks().items() - before.items()}

    assert find_changed_jobs("lab_extractor.py", "EDITED = 1") == {"audio_features c/lab"}
    assert find_changed_jobs("lab_tools/levels.py", "EDITED = 1") == {"audio_features c/lab"}
    assert find_changed_jobs("lab_unused.py", "EDITED = 1") == set()
    assert "lab_extractor" not in sys.modules
    digest = code_digest.compute_code_digest("lab_extractor:Lab", user_root=Path.cwd())
    assert list(digest.versions) == ["numpy"]


@pytest.mark.slow
def test_a_stored_model_imports_its_extractor_only_when_trusted(tmp_path, capsys):
    clips = write_clips(tmp_path, speakers=3, clips=4)
    clips.to_csv("list.csv", index=False)
    experiments = {"e": {"corpus": "c", "protocol": "train", "robust": False}}
    project = Project(tmp_path, make_config() | {"experiments": experiments})
    project.run(model := "results/experiments/e/model")
    assert list(project.read_table("corpora/c/features/lab.parquet")) == ["segment", "rms", "peak"]

    file = clips["file"][0]
    assert main(["predict", model, file]) == 1
    assert "--trust-custom-code" in capsys.readouterr().err
    assert main(["init", "list.csv", "--borrow-from", model]) == 1
    assert "none of the views" in capsys.readouterr().err
    assert "lab_extractor" not in sys.modules
    assert main(["predict", model, file, "--trust-custom-code"]) == 0
    labels = project.read_table("experiments/e/labels.csv").sort_values("file")
    table, _ = predict(model, labels["file"], trust_custom_code=True)
    assert list(table["label"]) == list(labels["label"])
