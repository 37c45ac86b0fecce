import pytest
import yaml

from affectflow.errors import InputError
from affectflow.workflow.config import load_config
from affectflow.workflow.tasks import ReportTask
from workflow_helpers import ROOT

VALID_CONFIG = """
corpora:
  mine:
    format: manifest
    path: clips.csv
    views:
      audio: {extractor: compare}
experiments:
  first:
    corpus: mine
    protocol: ssl
    views: [audio]
    test_speakers: [03, 12]
    seeds: 2
"""
SHIPPED = [ROOT / "config.yaml", *ROOT.glob("examples/*.yaml"), *ROOT.glob("benchmarks/*.yaml")]


def load_file(path):
    return load_config(yaml.safe_load(path.read_bytes()), [path])


@pytest.mark.parametrize(
    "original, replacement, message",
    [
        ("seeds", "sedes", "experiments.first: unknown key 'sedes'. Did you mean 'seeds'"),
        ("experiments", "experiment", "Did you mean 'experiments'"),
        ("compare", "ComParE", "views.audio: unknown extractor 'ComParE'. Did you mean 'compare'"),
        ("protocol", "protocl", "the key 'protocol' is missing. Is 'protocl' it"),
        ("    path: clips.csv\n", "", "corpora.mine: the key 'path' is missing"),
        ("corpus: mine", "corpus: nine", "unknown corpus 'nine'. Did you mean 'mine'"),
        ("[audio]", "[face]", "unknown view 'face'. Known: audio"),
        ("seeds: 2", "seeds: 0", "experiments.first.seeds: .* greater than or equal to 1, not 0"),
        ("seeds: 2", "seeds: 2\n    seeds: 3", "line 15: 'seeds' is given twice"),
        ("12]", "012]", "line 13: YAML reads 012 as 10"),
        ("first:", "a/../b:", "a name may hold only"),
        ("path: clips.csv", "path: a\n    synthetic: true", "takes no path"),
    ],
)
def test_an_error_names_its_key(tmp_path, original, replacement, message):
    (tmp_path / "my.yaml").write_text(VALID_CONFIG.replace(original, replacement))
    with pytest.raises(InputError, match=f"my.yaml.*{message}"):
        load_file(tmp_path / "my.yaml")


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_configs_are_valid_and_reach_jobs_unchanged(path):
    config = load_file(path)
    assert (
        ReportTask.model_validate_json(ReportTask(config=config).model_dump_json()).config == config
    )
