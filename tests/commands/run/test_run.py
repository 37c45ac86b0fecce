"""`affectflow run` in a subprocess. Large and failing runs use the stub workflow in stub.smk."""

import os
import re
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from affectflow.cli import main
from affectflow.commands.run.command import PASSTHROUGH_OPTIONS
from affectflow.report.summary import Headline
from affectflow.report.tables import Findings
from workflow_helpers import write_clips

COMMAND = [sys.executable, "-c", "import sys, affectflow.cli as c; sys.exit(c.main())", "run"]
STUB_FLAGS = ["-c4", "--ri", f"--snakefile={Path(__file__).with_name('stub.smk')}"]

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_study(experiment_count, job_script=""):
    experiments = {f"e{n}": {"corpus": "c", "protocol": "train"} for n in range(experiment_count)}
    config = {"corpora": {"c": {"format": "recola", "synthetic": True}}, "experiments": experiments}
    Path("affectflow.yaml").write_text(yaml.safe_dump(config))
    Path("job.sh").write_text(job_script)
    findings = Findings.model_construct(
        **dict.fromkeys(["corpora", "tables"], ()),
        headline=Headline("It is right 6 times in 10.", "UAR (%)", "62.1", "25 by chance", "Right"),
        answers=["The best view is \x1b[2Jfull."],
        methods="",
        target="label",
        segments=1,
        lacking={},
        versions={},
    )
    Path("summary.json").write_text(findings.model_dump_json(warnings=False))


def run_piped(*flags, command=COMMAND):
    process = subprocess.run([*command, *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return process.returncode, process.stdout.decode()


def run_in_terminal(*flags, columns):
    """Return the exit status, the permanent lines, and the overwritten status lines."""
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, (24, columns))
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    process = subprocess.Popen(
        [*COMMAND, *flags], stdout=slave_fd, stderr=slave_fd, env=environment
    )
    os.close(slave_fd)
    output = b""
    with suppress(OSError):
        while chunk := os.read(master_fd, 2**16):
            output += chunk
    os.close(master_fd)
    lines = [line.split("\r\x1b[K") for line in output.decode("ascii").split("\r\n")[:-1]]
    status_lines = [part for parts in lines for part in parts[:-1]]
    return process.wait(), [parts[-1] for parts in lines], status_lines


def count_rows(lines, columns=80):
    return sum(len(range(0, len(line) or 1, columns)) for line in lines)


def test_only_up_to_date_results_are_printed():
    write_study(2)
    expected = "e1 (synthetic): It is right 6 times in 10.\n  - The best view is \\x1b[2Jfull.\n"
    for outcome in ("Finished in", "nothing to do"):
        status, output = run_piped(*STUB_FLAGS)
        assert status == 0 and outcome in output and expected in output and "rule " not in output
        assert output.startswith("Running affectflow.yaml.\nNote: data/notes.txt: is not read.\n")
        assert output.endswith("The report is results/report.html\n")
    snakemake = [sys.executable, "-m", "snakemake"]
    snakemake_output = run_piped(*STUB_FLAGS, "--configfile=affectflow.yaml", command=snakemake)[1]
    assert "Building DAG" in snakemake_output and expected in snakemake_output
    dry_run_output = run_piped(*STUB_FLAGS, "-n", "--forceall")[1]
    assert "rule summary:" in dry_run_output and "It is right" not in dry_run_output
    partial_output = run_piped(*STUB_FLAGS, "results/work/experiments/e0/summary.json")[1]
    assert "e0 (synthetic)" in partial_output
    assert "e1" not in partial_output and "report.html" not in partial_output


def test_output_of_many_verbose_jobs_fits_a_narrow_terminal():
    write_study(
        100, "for n in 1 2 3; do printf '%s: caf\\303\\251 \\033[2J is odd %s\\n' $1 $n; done"
    )
    status, lines, status_lines = run_in_terminal(*STUB_FLAGS, columns=50)
    output = "\n".join(lines)
    assert status == 0 and 40 < count_rows(lines, 50) < 60 and "\x1b" not in output
    assert r"caf\xe9 \x1b[2J is odd" in output and "may hold your edits" in output
    assert "e0 (synthetic): UAR (%) 62.1" in output and "more experiments" in output
    pattern = r" *\d+%  \d:\d\d  Making the tables and figur"
    assert any(re.match(pattern, line) for line in status_lines)
    assert max(map(len, status_lines)) < 50
    (log,) = Path(".snakemake/log").iterdir()
    assert log.read_text().count("is odd") == 300 and log.read_text().count("rule summary:") == 100


def test_many_failures_are_merged_and_name_their_logs():
    cause = 'echo "affectflow: error: $1.csv, line 2: is no number" | tee $2 >&2; exit 1'
    write_study(40, f"[ $1 = e0 ] && exit; [ $1 = e1 ] && kill -9 $$; {cause}")
    status, output = run_piped(*STUB_FLAGS, "--keep-going")
    assert status == 1 and count_rows(output.splitlines()) < 15 and "It is right" not in output
    assert re.search(r"(e\d+).csv, line 2: is no number \[results/logs/\1.log\] 37 more", output)
    assert re.search(r"without saying why.*\[results/logs/e1.log\]", output)
    assert "Error in rule summary" in Path(output.split()[-1]).read_text()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_jobs_and_the_next_run_finishes(signal_number):
    write_study(1, "echo $$ > new; mv new pid; exec sleep 600")
    process = subprocess.Popen(
        [*COMMAND, *STUB_FLAGS],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("pid").exists():
        assert process.poll() is None
        time.sleep(0.02)
    if signal_number == signal.SIGINT:
        assert "another run is using this folder" in run_piped(*STUB_FLAGS)[1]
    process.send_signal(signal_number)
    assert process.communicate(timeout=60)[1].startswith("Stopped.")
    assert process.returncode == 128 + signal_number
    assert not psutil.pid_exists(int(Path("pid").read_text()))
    Path("job.sh").write_text("touch again")
    assert run_piped(*STUB_FLAGS)[0] == 0 and Path("again").exists()


def test_exclusions_are_reported_under_the_directory_flag():
    rows = write_clips(Path("study"), speakers=2, clips=3)
    rows[["file"]].assign(size=range(6))[1:].to_csv("study/t.csv", index=False)
    rows.to_csv("study/list.csv", index=False)
    Path("study/s0_calm_0.wav").unlink()
    corpus = {"format": "manifest", "path": "list.csv"}
    corpus["views"] = {"custom": {"extractor": "table", "path": "t.csv"}}
    Path("study/affectflow.yaml").write_text(yaml.safe_dump({"corpora": {"c": corpus}}))
    status, output = run_piped("results/corpora/c/excluded.csv", "--directory=study")
    assert status == 0 and output.startswith("Running study/affectflow.yaml in study.")
    assert "Cutting c into segments" in output and "c: 1 item left out. Reason: " in output
    assert "study/results/corpora/c/excluded.csv" in output and "report.html" not in output


def test_a_full_disk_ends_without_a_traceback():
    write_study(1)
    # A limit on the size of files fails every write, as a full disk does.
    command = ["bash", "-c", 'ulimit -f 0; PYTHONDONTWRITEBYTECODE=1 exec "$@"', "-", *COMMAND]
    status, output = run_piped(*STUB_FLAGS, "--snakemake-output", command=command)
    assert status == 1 and "Free some space" in output and "Traceback" not in output


def test_the_demo_ignores_the_config_in_the_working_directory():
    Path("affectflow.yaml").write_text("corpora: invalid")
    status, output = run_piped("--demo", "--list-rules")
    assert status == 0 and "Running the demo" in output and "generate_demo_recola" in output


def test_a_config_error_is_the_only_output():
    Path("affectflow.yaml").write_text("corpora: {c: {format: manifest}}\ncolour: red")
    status, output = run_piped()
    assert status == 1 and output.splitlines()[1].startswith("affectflow: error: ")
    assert "colour" in output and len(output.splitlines()) <= 3


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--configfile=gone.yaml"], "there is no config gone.yaml"),
        (["--demo", "--configfile=my.yaml"], "cannot go together"),
        (["--colour"], "unrecognized arguments: --colour"),
    ],
)
def test_a_flag_error_is_one_line(capsys, flags, cause):
    assert main(["run", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_snakemake_has_every_passthrough_option():
    from snakemake.cli import get_argument_parser

    assert {*PASSTHROUGH_OPTIONS} <= vars(get_argument_parser().parse_args([])).keys()
