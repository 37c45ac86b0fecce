from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.files import ExperimentFiles
from affectflow.errors import InputError
from affectflow.experiments.loading import load_experiment, load_single_corpus
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.media.corruptions import format_condition_id
from affectflow.storage import write_table
from several_corpora import Lab

NUMBERS = np.arange(12)
IDS = [f"{number:02d}" for number in NUMBERS]


def load_views(directory, **views):
    segments = pd.DataFrame({"segment": IDS, "speaker": (NUMBERS // 4).astype(str)})
    segments = segments.assign(recording=IDS, file=IDS, start=0.0, end=1.0, stress=NUMBERS % 2)
    write_table(segments, directory / "segments.parquet")
    for name, table in views.items():
        write_table(table, directory / f"features/{name}.parquet")
    paths = {name: directory / f"features/{name}.parquet" for name in views}
    settings = SslExperiment(corpus="c", target="stress", views=list(views), labels_per_class=1)
    return load_single_corpus(
        directory / "segments.parquet", paths, ManifestCorpus(path="m.csv"), settings
    )


def test_views_join_on_segment_and_never_on_row_order(tmp_path):
    table = pd.DataFrame({"segment": IDS, "number": NUMBERS * 1.0})
    dataset = load_views(
        tmp_path, backwards=table[::-1], incomplete=table[2:].sample(frac=1, random_state=0)
    )
    assert dataset.labels.items["segment"].tolist() == IDS[2:]
    for view in dataset.views.values():
        assert view.values.ravel().tolist() == NUMBERS[2:].tolist()


@pytest.mark.parametrize("copy_count", [0, 11])
def test_copies_join_on_segment_and_a_missing_copy_is_nan(tmp_path, copy_count):
    table = pd.DataFrame({"segment": IDS, "number": NUMBERS * 1.0})
    (source,) = load_views(tmp_path, face=table[1:], voice=table).sources
    copies = table.assign(number=-NUMBERS)[:copy_count][::-1]
    write_table(copies if copy_count else copies[["segment"]], tmp_path / "copies.parquet")
    write_table(table.assign(number=NUMBERS / 16)[::-1], tmp_path / "speech.parquet")
    source.augmented, source.speech = (
        {"voice": tmp_path / "copies.parquet"},
        tmp_path / "speech.parquet",
    )
    settings = SslExperiment(corpus="c", target="stress", labels_per_class=1)
    dataset = load_experiment(ExperimentFiles(training=[source]), settings)
    assert list(dataset.augmented) == ["voice"]
    expected = np.where(copy_count > NUMBERS, -NUMBERS, np.nan)[1:]
    np.testing.assert_array_equal(dataset.augmented["voice"].ravel(), expected)
    assert dataset.speech.tolist() == (NUMBERS[1:] / 16).tolist()


def test_a_feature_named_like_the_target_is_rejected(tmp_path):
    with pytest.raises(InputError, match="leak the answer"):
        load_views(tmp_path, leaking=pd.DataFrame({"segment": IDS, "Stress": NUMBERS % 2}))


def test_condition_samples_align_with_items_and_need_every_view(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = Lab()
    for name in ("b", "a"):
        lab.add(name, ["calm", "sad"], language=["en", "en", "de"])
    task = lab.prepare_task(corpus=["b", "a"], where={"language": "en"})
    for source in task.sources.training:
        source.tables |= dict.fromkeys(["w", "face"], source.tables["v"])
        source.augmented = {view: source.tables[view] for view in "vw"}
        source.test_conditions = {view: Path(f"{source.name}.{view}.parquet") for view in "vw"}
        clean = lab.read_features(source.name).set_index("segment").iloc[[9, 2, 1, 4]]
        corrupted = [(clean + 1).rename(partial(format_condition_id, "noise"))]
        corrupted.append((clean + 2).rename(partial(format_condition_id, "telephone")))
        write_table(pd.concat(corrupted).reset_index(), source.test_conditions["v"])
        write_table(pd.concat(corrupted)[1:].reset_index(), source.test_conditions["w"])

    dataset = load_experiment(task.sources, task.experiment)
    assert list(dataset.test_conditions) == ["noise", "telephone"]
    for sample, shift, numbers in zip(
        dataset.test_conditions.values(), (1, 2), ("14", "149"), strict=True
    ):
        expected = [f"{corpus}/clip000{number}" for corpus in "ab" for number in numbers]
        assert dataset.labels.items["segment"][sample.rows].tolist() == expected
        assert list(sample.views) == ["v", "w"]
        for view, values in sample.views.items():
            np.testing.assert_array_equal(values, dataset.views[view].values[sample.rows] + shift)
