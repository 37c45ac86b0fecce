"""The layers and the precision that a checkpoint gets. Only its config.json is needed."""

import json
import warnings

import pytest
from safetensors.numpy import save_file

from affectflow.config.views import EncoderView
from affectflow.errors import InputError
from affectflow.features.registry import resolve_view_defaults
from affectflow.workflow.jobs import weights
from affectflow.workflow.jobs.extraction import create_job_metadata
from affectflow.workflow.tasks import ViewTask


def make_view(directory, depth, family="whisper", **options):
    config = {"model_type": family, "encoder_layers": depth, "num_hidden_layers": depth}
    (directory / "config.json").write_text(json.dumps(config))
    return EncoderView(model=str(directory), **options)


@pytest.mark.parametrize(
    ("depth", "layers"),
    [(1, [1]), (4, [2]), (6, [2, 3]), (12, [4, 5, 6]), (24, [11, 12, 13]), (32, [16, 17, 18])],
)
def test_default_layers_follow_the_depth_without_a_warning(tmp_path, depth, layers):
    with warnings.catch_warnings(action="error"):
        assert resolve_view_defaults(make_view(tmp_path, depth), tmp_path).layers == layers


@pytest.mark.filterwarnings("always:above layer")
@pytest.mark.parametrize(
    ("family", "layers", "has_warning"),
    [("whisper", [6], False), ("whisper", [2, 7], True), ("wavlm", [12], False)],
)
def test_upper_whisper_layers_cause_a_warning(tmp_path, family, layers, has_warning):
    task = ViewTask(view=make_view(tmp_path, 12, family, layers=layers))
    save_file({}, tmp_path / "model.safetensors")
    weights.run(task, tmp_path / "weights.json")
    metadata = create_job_metadata(task, [tmp_path / "weights.json"])
    assert ["above layer 6" in note for note in metadata.notes] == [True] * has_warning
    assert metadata.resolved_settings["layers"] == layers


@pytest.mark.parametrize(("family", "device"), [("whisper", "cuda"), ("hubert", "cpu")])
def test_int8_is_the_default_of_whisper_on_a_cpu_and_of_nothing_else(tmp_path, family, device):
    def resolve_precision(*args, **options):
        return resolve_view_defaults(make_view(tmp_path, 12, *args, **options), tmp_path).precision

    assert resolve_precision() == "int8"
    assert resolve_precision(family, device=device) == "float32"
    with pytest.raises(InputError, match="for Whisper on a CPU"):
        resolve_precision(family, device=device, precision="int8")


def test_approximate_is_the_default_of_whisper_small_only(tmp_path):
    def resolve_approximate(*args, **options):
        return resolve_view_defaults(make_view(tmp_path, *args, **options), tmp_path).approximate

    assert resolve_approximate(12) is resolve_approximate(24, approximate=True) is True
    assert resolve_approximate(24) is resolve_approximate(12, "hubert") is False
    assert resolve_approximate(12, approximate=False) is False
    with pytest.raises(InputError, match="`approximate: true` is for Whisper"):
        resolve_approximate(12, "hubert", approximate=True)
