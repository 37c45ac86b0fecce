"""The dyads that recordings and manifest columns put speakers in."""

import pytest

from affectflow.core.groups import compute_dyads
from affectflow.errors import InputError
from annotated import (
    format_rttm,
    format_textgrid,
    list_rows,
    read_corpus,
    write_corpus,
)
from conversations import BY_SPEAKER, build_grids, read_segments


def test_an_empty_tier_adds_its_speaker_to_the_dyad(tmp_path):
    files = {
        "a.TextGrid": format_textgrid({"anna_emotion": [(1, 2, "sad")], "ben_emotion": []}),
        "b.TextGrid": format_textgrid({"ben_emotion": [(1, 2, "sad")]}),
    }
    segments, _ = read_segments(tmp_path, files, "file\na.wav\nb.wav\n", **BY_SPEAKER)
    assert compute_dyads(segments).nunique() == 1


@pytest.mark.parametrize("in_manifest", [False, True])
@pytest.mark.parametrize(
    "speaker_names",
    [["SPEAKER_00", "SPEAKER_01"], ["spk0", "spk1"], ["A", "B"], ["child", "Mother"]],
)
def test_recurring_generic_names_require_a_dyad_column(tmp_path, speaker_names, in_manifest):
    def read_with_dyads(dyads):
        if not in_manifest:
            manifest = "file,dyad\n" + "".join(f"r{n}.wav,{d}\n" for n, d in enumerate(dyads))
            return read_segments(
                tmp_path, build_grids(*[speaker_names] * 3)[0], manifest, **BY_SPEAKER
            )[0]
        rows = [
            f"r{n}.wav,{d},{speaker_names[k]},{k},{k + 1}\n"
            for n, d in enumerate(dyads)
            for k in (0, 1)
        ]
        return read_segments(tmp_path, {}, "file,dyad,speaker,start,end\n" + "".join(rows))[0]

    for dyads in (["", "", ""], ["x", "x", ""]):
        with pytest.raises(InputError, match="a column `dyad`"):
            read_with_dyads(dyads)
    segments = read_with_dyads(["x", "x", "y"])
    first, second, third = (
        compute_dyads(segments).groupby(segments["recording"]).unique().map(tuple)
    )
    assert first == second != third and len(first) == len(third) == 1


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("Family_ID", ["1", "01", "2", "2"]),
        ("couple", ["x", "x", "y", "y"]),
        ("partner_name", ["Ben", "", "dora", "cleo"]),
        ("partner", ["x", "x", "y", "y"]),
        ("dyad,household", ["1,x", "2,x", "3,", "3,y"]),
    ],
)
def test_aliases_of_the_dyad_column_group_partners(tmp_path, columns, rows):
    names = ["anna", "ben", "cleo", "dora"]
    lines = [f"{name}.wav,{name},{row}\n" for name, row in zip(names, rows, strict=True)]
    corpus = write_corpus(tmp_path, f"file,speaker,{columns}\n" + "".join(lines), {})
    anna, ben, cleo, dora = compute_dyads(
        read_corpus(corpus.model_copy(update={"annotations": None}))[0]
    )
    assert anna == ben != cleo == dora


@pytest.mark.parametrize("speaker_names", [["child", "mother"], ["Kind", "Mutter"]])
def test_a_role_is_one_speaker_within_a_dyad(tmp_path, speaker_names):
    manifest = "file,dyad\nr0.wav,x\nr1.wav,x\nr2.wav,y\n"
    segments, _ = read_segments(
        tmp_path, build_grids(*[speaker_names] * 3)[0], manifest, **BY_SPEAKER
    )
    assert segments["speaker"].value_counts().tolist() == [2, 2, 1, 1]
    assert compute_dyads(segments).nunique() == 2


def test_diarised_recordings_are_grouped_by_the_manifest_speaker(tmp_path):
    files = {"all.rttm": "".join(format_rttm(name, (0, 1, "SPEAKER_00")) for name in "abc")}
    segments, _ = read_segments(tmp_path, files, "file,speaker\na.wav,1\nb.wav,1\nc.wav,2\n")
    first, second, third = compute_dyads(segments)
    assert first == second != third


def test_an_interviewer_is_one_speaker_in_all_dyads_and_can_be_excluded(tmp_path):
    files = build_grids(*[["interviewer", "patient"]] * 3)[0]
    manifest, options = "file,dyad\nr0.wav,x\nr1.wav,y\nr2.wav,z\n", {"speech": [(0, 2)]}
    segments, inventory = read_segments(tmp_path, files, manifest, **options, **BY_SPEAKER)
    assert compute_dyads(segments).nunique() == 1
    assert "without_speakers" in inventory.notes[-1]
    options["without_speakers"] = ["Interviewer"]
    segments, inventory = read_segments(tmp_path, files, manifest, **options, **BY_SPEAKER)
    assert list_rows(segments, "start", "speaker") == [(1, f"{dyad}/patient") for dyad in "xyz"]
    assert (compute_dyads(segments).nunique(), inventory.excluded) == (3, [])


def test_a_family_column_groups_its_recordings(tmp_path):
    manifest = "file,Family_ID\nr0.wav,1\nr1.wav,01\nr2.wav,2\nr3.wav,2\n"
    files = build_grids(*[["child", "mother"]] * 3)[0]
    segments, _ = read_segments(tmp_path, files, manifest, [(5, 7)], **BY_SPEAKER)
    first, second, third, fourth = compute_dyads(segments).groupby(segments["recording"]).first()
    assert first == second != third == fourth


def test_manifest_speakers_in_two_dyads_are_not_split_by_dyad(tmp_path):
    rows = [
        f"{d}.wav,{d},{name},{k},{k + 1}\n" for d in "xy" for k, name in enumerate(["anna", "ben"])
    ]
    segments, _ = read_segments(tmp_path, {}, "file,dyad,speaker,start,end\n" + "".join(rows))
    assert (segments["speaker"].nunique(), compute_dyads(segments).nunique()) == (2, 1)
