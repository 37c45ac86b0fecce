"""Views are joined only if every setting that changes their values is equal."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from affectflow.config.views import AnyView
from affectflow.datasets.dataset import View
from affectflow.datasets.views import align_view, describe_view, find_view_mismatch
from affectflow.errors import InputError
from affectflow.workflow.config import load_config

ROLES = [{"corpus": ["a", "b"]}, {"borrow_from": "b"}, {"test_on": "b"}]


def load_views(extractor, first, second, role):
    corpora = {
        name: {"format": "ravdess", "path": name, "views": {"v": {"extractor": extractor, **view}}}
        for name, view in [("a", first), ("b", second)]
    }
    experiment = {"corpus": "a", "protocol": "train"} | role
    return load_config({"corpora": corpora, "experiments": {"e": experiment}})


def make_view(extractor, **settings):
    view = TypeAdapter(AnyView).validate_python({"extractor": extractor, **settings})
    metadata = {"settings": view.model_dump(mode="json"), "weights": "digest"}
    return View(np.zeros((1, 1)), ["x"], metadata)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    "extractor, settings, key",
    [
        ("encoder", {"precision": "float32"}, "precision"),
        ("encoder", {"device": "cuda"}, "precision"),
        ("encoder", {"approximate": False}, "approximate"),
        ("pyfeat", {"detection_size": 320}, "detection_size"),
        ("mesh", {"frame_rate": 5}, "frame_rate"),
    ],
)
def test_a_setting_that_changes_values_is_rejected_in_the_config(role, extractor, settings, key):
    with pytest.raises(InputError, match=f"has another {key} in b than in a"):
        load_views(extractor, {}, settings, role)


@pytest.mark.parametrize("role", ROLES)
def test_devices_paths_and_regions_may_differ(role, tmp_path):
    for extractor, first, second in [
        ("encoder", {"precision": "float32"}, {"device": "cuda"}),
        ("encoder", {}, {"precision": "int8", "model": str(tmp_path)}),
        ("pyfeat", {"weights": "x"}, {"weights": "y", "device": "cuda", "region": [0, 0, 0.5, 1]}),
    ]:
        assert load_views(extractor, first, second, role).match_views("e", "b") == {"v": "v"}


@pytest.mark.parametrize(
    "extractor, key, first, second",
    [("encoder", "precision", "int8", "float32"), ("pyfeat", "detection_size", None, 320)],
)
def test_stored_tables_and_source_statistics_are_compared_by_their_settings(
    extractor, key, first, second
):
    view, other = make_view(extractor, **{key: first}), make_view(extractor, **{key: second})
    with pytest.raises(InputError, match=f"its {key} is {second}"):
        align_view(view, other, "b")
    assert key in find_view_mismatch(describe_view(view), describe_view(other, is_shareable=True))
    moved = make_view(extractor, **{key: first}, device="cuda")
    assert not find_view_mismatch(describe_view(view), describe_view(moved, is_shareable=True))
