"""The demo from raw synthetic media to the report, as an end-to-end test."""

import subprocess
import zipfile

import pytest

from affectflow.config.views import MeshView
from affectflow.demo.recola import LAG
from affectflow.features.face.mesh.weights import fetch_weights
from report_helpers import compile_tables, open_report
from workflow_helpers import Project

pytestmark = pytest.mark.slow

NO_NETWORK = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    fetch_weights(MeshView())  # the demo's one download
    project = Project(tmp_path_factory.mktemp("demo"))
    probe = subprocess.run(" ".join([*NO_NETWORK, "true"]), shell=True, capture_output=True)
    project.offline = probe.returncode == 0
    project.ran = project.run(prefix=NO_NETWORK if project.offline else ())
    return project


def test_the_demo_runs_offline_after_its_download(demo):
    if not demo.offline:
        pytest.skip("this machine allows no network namespace")
    assert demo.ran["report"] == 1


def test_a_second_run_does_nothing(demo):
    assert demo.run() == {}


def test_the_published_tables_have_the_expected_columns(demo):
    widths = {
        "demo_recola": {"audio": 650, "face": 200},
        "demo_iemocap": {"speech": 232, "markers": 1320},
    }
    for corpus, views in widths.items():
        segments = demo.read_table(f"corpora/{corpus}/segments.parquet")
        excluded = demo.read_table(f"corpora/{corpus}/excluded.csv")
        assert list(segments)[:5] == ["segment", "recording", "speaker", "start", "end"]
        assert list(excluded) == ["item", "view", "reason"]
        for view, width in views.items():
            features = demo.read_table(f"corpora/{corpus}/features/{view}.parquet")
            assert features.shape[1] == 1 + width
            excluded_items = excluded["item"][excluded["view"] == view]
            assert sorted([*features["segment"], *excluded_items]) == sorted(segments["segment"])

    ssl = demo.read_table("experiments/few_labels/scores.parquet")
    assert {"seed", "method", "enhanced", "views", "model", "iteration", "uar"} <= set(ssl)
    soft = demo.read_table("experiments/disagreement/scores.parquet")
    assert {"seed", "fold", "method", "trained_on", "tested_on", "ce", "kl", "uar"} <= set(soft)


def test_the_synthetic_signal_is_recovered_in_the_scores(demo):
    scores = demo.read_table("experiments/few_labels/scores.parquet")
    assert scores.query("method == 'all_labels'")["uar"].min() > 0.6
    trace = demo.read_table("experiments/over_time/scores.parquet").iloc[0]
    assert trace["ccc_low"] > 0.2 and abs(trace["lag"] - LAG) < 0.8


def test_the_report_is_marked_synthetic_and_opens_with_the_answers(demo):
    with open_report(demo.results / "report.html") as page:
        assert page.inner_text("header + p").startswith("Synthetic data")
        assert page.locator("#answers tbody tr").count() == 4
        assert page.locator(".headline:visible").count() == page.locator("img:visible").count() == 4


def test_the_tables_compile(demo, tmp_path):
    compile_tables(demo.results, tmp_path)


def test_the_snakemake_report_has_the_results_with_captions(demo):
    demo.run("--report=own.zip")
    with zipfile.ZipFile(demo.directory / "own.zip") as archive:
        assert any(name.endswith(".png") for name in archive.namelist())
        assert "Everything that was left out of" in archive.read("own/report.html").decode()
