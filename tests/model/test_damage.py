"""A damaged model or source statistics file is refused, with the file's name and the cause."""

import hashlib
import json
import re
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from affectflow.errors import InputError
from affectflow.model.format import DESCRIPTION_FILE, WEIGHTS_FILE, Model
from affectflow.model.sources import SOURCES_FILE, read_sources, write_sources

TESTS = Path(__file__).parents[1]
FROZEN_SOURCES = TESTS / "format_3/classes" / SOURCES_FILE


def copy_model(name, directory, upgrade=False):
    """Copy a frozen model, or with `upgrade` save it in the current format. Return its JSON."""
    if upgrade:
        Model.load(TESTS / name).save(directory)
    else:
        shutil.copytree(TESTS / name, directory, dirs_exist_ok=True)
    return json.loads((directory / DESCRIPTION_FILE).read_bytes())


def write_description(directory, stored):
    (directory / DESCRIPTION_FILE).write_text(json.dumps(stored))


def iter_entries(value, location=()):
    """Yield the key path and value of every entry of nested dicts and lists."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*location, key), child
            yield from iter_entries(child, (*location, key))


def edit_entry(stored, location, *replacement):
    """Return a copy of `stored` with the entry at `location` replaced, or else deleted."""
    edited = json.loads(json.dumps(stored))
    parent = reduce(getitem, location[:-1], edited)
    if replacement:
        (parent[location[-1]],) = replacement
    else:
        del parent[location[-1]]
    return edited


@pytest.mark.parametrize("name", ["format_3/robust_votes", "format_3/traces"])
def test_deleting_any_entry_of_the_current_format_is_refused(name, tmp_path):
    stored = copy_model(name, tmp_path, upgrade=True)
    for location, _ in iter_entries(stored):
        write_description(tmp_path, edit_entry(stored, location))
        with pytest.raises(InputError, match=r"model\.json is damaged"):
            Model.load(tmp_path)


@pytest.mark.parametrize("name", ["format_2/robust_classes", "format_3/traces"])
def test_a_missing_key_of_a_legacy_format_is_named(name, tmp_path):
    stored = copy_model(name, tmp_path)
    # Nothing reads `clip`, and format 3 was first written without `in_turns`.
    locations = [(key,) for key in stored if key not in ("clip", "in_turns", "windows")]
    locations += [("vad", "threshold"), ("views", 0, "weights")]
    if stored["format_version"] == 3:
        locations += [("windows",), ("windows", "step"), ("timing", 1)]
    for location in locations:
        write_description(tmp_path, edit_entry(stored, location))
        key = re.escape(".".join(map(str, location)))
        with pytest.raises(InputError, match=rf"model\.json is damaged: .*{key}"):
            Model.load(tmp_path)


@pytest.mark.parametrize("name", ["format_3/robust_votes", "format_3/traces"])
@pytest.mark.parametrize("invalid", [np.nan, np.inf, "NaN"])
def test_a_non_finite_number_in_the_description_is_named(name, invalid, tmp_path):
    stored = copy_model(name, tmp_path)
    for location, value in iter_entries(stored):
        if isinstance(value, float):
            write_description(tmp_path, edit_entry(stored, location, invalid))
            with pytest.raises(InputError, match=rf"model\.json is damaged: {location[0]}"):
                Model.load(tmp_path)


def test_an_edited_value_is_refused_but_a_checkpoint_may_move(tmp_path):
    stored = copy_model("format_1/model", tmp_path, upgrade=True)
    write_description(tmp_path, edit_entry(stored, ("views", 1, "settings", "model"), "moved"))
    assert Model.load(tmp_path).description.views[1].settings["model"] == "moved"
    for edit in ({"classes": stored["classes"][::-1]}, {"levelled": True}, {"format_version": 3}):
        write_description(tmp_path, stored | edit)
        with pytest.raises(InputError, match=r"model\.json is damaged: .*description_sha256"):
            Model.load(tmp_path)


def iter_damaged_arrays(arrays, names):
    """Yield a name and `arrays` with that array missing, flattened, shortened or non-finite."""
    for name in names:
        array = arrays[name]
        yield name, {key: arrays[key] for key in arrays if key != name}
        yield name, arrays | {name: array[None]}
        yield name, arrays | {name: np.ascontiguousarray(array[..., 1:])}
        for invalid in (np.nan, -np.inf):
            yield name, arrays | {name: np.where(array == array.max(), invalid, array)}


@pytest.mark.parametrize("name", ["format_3/robust_votes", "format_3/ratings"])
def test_a_damaged_array_is_refused_even_with_a_matching_digest(name, tmp_path):
    stored, path = copy_model(name, tmp_path), tmp_path / WEIGHTS_FILE
    arrays = load_file(TESTS / name / WEIGHTS_FILE)
    for _, damaged in iter_damaged_arrays(arrays, arrays):
        save_file(damaged, path)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        write_description(tmp_path, stored | {"weights_sha256": digest})
        with pytest.raises(InputError, match=r"safetensors is damaged: .*(lacks|shape|NaN)"):
            Model.load(tmp_path)


@pytest.mark.parametrize("file_name", [DESCRIPTION_FILE, WEIGHTS_FILE, SOURCES_FILE])
@pytest.mark.parametrize("size", [0, 100, -1])
def test_a_truncated_file_is_named(file_name, size, tmp_path):
    copy_model("format_3/classes", tmp_path)
    path = tmp_path / file_name
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=f"{re.escape(str(path))} is damaged"):
        read_sources(path) if file_name == SOURCES_FILE else Model.load(tmp_path)


def test_a_damaged_array_in_sources_of_format_1_is_named(tmp_path):
    names = ["0.0.class_means", "0.0.class_sizes", "1.0.within", "1.0.speakers"]
    for name, damaged in iter_damaged_arrays(load_file(FROZEN_SOURCES), names):
        save_file(damaged, tmp_path / SOURCES_FILE)
        with pytest.raises(InputError, match=rf"loans\.safetensors is damaged: .*{name}"):
            read_sources(tmp_path / SOURCES_FILE)


def test_a_flipped_bit_in_any_array_of_current_sources_is_refused(tmp_path):
    path = tmp_path / SOURCES_FILE
    write_sources(
        [source._replace(is_shareable=True) for source in read_sources(FROZEN_SOURCES)], path
    )
    assert len(read_sources(path)) == 2
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    for name, array in arrays.items():
        if not array.size:
            continue
        altered = array.copy()
        altered.reshape(-1).view(np.uint8)[0] ^= 2
        save_file(arrays | {name: altered}, path)
        with pytest.raises(InputError, match=r"loans\.safetensors is damaged"):
            read_sources(path)
