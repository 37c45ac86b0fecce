"""The Snakefile that `init` writes, and plain `snakemake` in a study's directory."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from snakemake.common import SNAKEFILE_CHOICES

from affectflow.cli import main
from annotated import write_files
from workflow_helpers import ROOT, write_clips

PATTERN = "--pattern={speaker}_{label}_*"


@pytest.fixture(autouse=True)
def enter_study_directory(tmp_path, monkeypatch):
    write_files(tmp_path, {"study/clips/a_calm_1.wav": ""})
    monkeypatch.chdir(tmp_path / "study")


def run_init(*flags):
    assert main(["init", "clips", PATTERN, *flags]) == 0


def run_program(name, *flags):
    """Return the exit status and the terminal output of a program in this environment."""
    process = subprocess.run(
        [Path(sys.executable).with_name(name), *flags], capture_output=True, text=True
    )
    return process.returncode, process.stdout + process.stderr


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("affectflow.yaml", "affectflow.yaml"),
        ("configs/Zoë's.yaml", "configs/Zoë's.yaml"),
        ("{root}/study/my.yaml", "my.yaml"),
        ("{root}/configs/my.yaml", "../configs/my.yaml"),
    ],
)
def test_the_snakefile_names_the_config_by_a_relative_path(tmp_path, output, expected):
    run_init("--output", output.format(root=tmp_path))
    text = Path("Snakefile").read_text("utf-8")
    assert text.endswith(f"default_config={expected!r})\n") and len(text.splitlines()) < 6
    assert str(tmp_path) not in text and str(ROOT) not in text


@pytest.mark.parametrize("existing", SNAKEFILE_CHOICES, ids=str)
def test_another_workflows_snakefile_is_neither_overwritten_nor_shadowed(existing, capsys):
    write_files(Path(), {existing: b"# caf\xe9\n"})
    run_init()
    assert [path.read_bytes() for path in Path().glob("**/[Ss]nakefile")] == [b"# caf\xe9\n"]
    assert "\n  include_workflow(workflow, default_config=" in capsys.readouterr().out


def test_a_dangling_link_is_not_overwritten():
    Path("Snakefile").symlink_to("unmounted")
    run_init()
    assert Path("Snakefile").readlink() == Path("unmounted") and not Path("unmounted").exists()


def test_a_second_config_needs_the_configfile_flag_and_a_rewritten_one_does_not(capsys):
    run_init("--output", "first.yaml")
    text = Path("Snakefile").read_text()
    run_init()
    assert "`snakemake --cores all --configfile affectflow.yaml`" in capsys.readouterr().out
    for name in ("first.yaml", "first.csv"):
        Path(name).unlink()
    run_init("--output", "first.yaml")
    assert "`snakemake --cores all`" in capsys.readouterr().out
    assert Path("Snakefile").read_text() == text


@pytest.mark.parametrize(
    ("output", "option"), [("affectflow.yaml", ""), ("my.yaml", " --configfile my.yaml")]
)
def test_a_checkout_keeps_its_snakefile(output, option, capsys):
    text = (ROOT / "Snakefile").read_text()
    write_files(Path(), {"Snakefile": text, "workflow_scripts/affectflow/__init__.py": ""})
    run_init("--output", output)
    assert f"`snakemake --cores all{option}`" in capsys.readouterr().out
    assert Path("Snakefile").read_text() == text


def test_a_snakefile_that_cannot_be_written_rolls_back_the_config(monkeypatch):
    monkeypatch.setattr("affectflow.commands.init.snakefile.SNAKEFILE", Path("clips"))
    assert main(["init", "clips", PATTERN]) == 1
    assert [path.name for path in Path().iterdir()] == ["clips"]


def write_study(config_path, corpus):
    """Run `init`, then reduce its config to one cheap view of `corpus` and one experiment."""
    write_clips(Path("clips"))
    run_init("--output", config_path)
    (settings,) = yaml.safe_load(Path(config_path).read_text())["corpora"].values()
    settings["views"] = {"audio": {"extractor": "prosody"}}
    experiments = {"model": {"corpus": corpus, "protocol": "train", "robust": False}}
    config = {"corpora": {corpus: settings}, "experiments": experiments}
    Path(config_path).write_text(yaml.safe_dump(config))
    return config


@pytest.mark.slow
def test_plain_snakemake_and_the_run_command_share_their_results():
    config = write_study("affectflow.yaml", "mine")
    # A view whose job fails, so that the `onerror` hook has to publish the other experiment.
    Path("failing.py").write_text("class Failing:\n    def describe(self, clips):\n        1 / 0\n")
    views = {"audio": {"extractor": "custom", "class": "failing:Failing"}}
    corpora = config["corpora"] | {"broken": config["corpora"]["mine"] | {"views": views}}
    Path("failing.yaml").write_text(yaml.safe_dump(config | {"corpora": corpora}))
    status, output = run_program("snakemake", "--cores=2", "--configfile=failing.yaml")
    assert status != 0 and Path("results/experiments/model/model").is_dir(), output

    status, output = run_program("affectflow", "run", "--snakemake-output")
    assert status == 0 and "rule publish:" in output, output
    assert "rule audio_features:" not in output and "rule train:" not in output
    status, output = run_program("snakemake", "--cores=2", "--report-after-run", "--report=r.html")
    assert status == 0 and "Nothing to be done" in output, output
    assert "excluded.csv" in Path("r.html").read_text()


@pytest.mark.slow
def test_a_config_elsewhere_runs_on_a_cluster_and_is_not_merged_into_another():
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    write_study("configs/first.yaml", "first")
    write_study("second.yaml", "second")
    status, output = run_program("snakemake", "-n", "--configfile=second.yaml")
    assert status == 0 and "corpora/second/" in output and "corpora/first/" not in output, output

    profile = {"executor": "cluster-generic", "cluster-generic-submit-cmd": "./submit", "jobs": 1}
    script = '#!/bin/sh\ntouch submitted; bash "$1" >&2; echo 1\n'
    write_files(Path(), {"cluster/config.yaml": yaml.safe_dump(profile), "submit": script})
    Path("submit").chmod(0o755)
    cuts = "results/work/corpora/first/cuts/s.parquet"
    flags = ["--profile=cluster", "--seconds-between-status-checks=1"]
    status, output = run_program("snakemake", cuts, *flags)
    assert status == 0 and Path(cuts).is_file() and Path("submitted").exists(), output


@pytest.mark.slow
def test_a_missing_config_is_an_error_and_never_runs_the_demo():
    run_init()
    Path("affectflow.yaml").unlink()
    status, output = run_program("snakemake", "-n")
    assert status != 0 and "there is no config affectflow.yaml" in output
    assert "Traceback" not in output
