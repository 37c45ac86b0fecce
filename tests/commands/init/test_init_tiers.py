import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.commands.init.tiers import guess_tiers
from affectflow.corpora.annotations.tiers import compile_tier_pattern
from affectflow.errors import InputError

MOODS = ["calm", "lively", "calm", "sad", "lively", "calm"]
HANDS = ["beat", "point", "beat", "point", "beat", "beat"]
NUMBERS = ["1", "4", "4", "2", "1", "5"]


def make_transcript(person):
    return [f"{person} says thing number {number} here" for number in range(6)]


def make_entries(tiers, overlapping=False, seconds=1.0):
    """Unless `overlapping`, the tiers' entries alternate in time."""
    rows = [
        ("talk", name, "", start, start + seconds, text)
        for index, (name, texts) in enumerate(tiers.items())
        for number, text in enumerate(texts)
        for start in [100.0 * number + 2 * index * (not overlapping)]
    ]
    return pd.DataFrame(rows, columns=["recording", "tier", "speaker", "start", "end", "text"])


def make_tiers(*kinds, speakers=("anna", "ben")):
    return {form.format(p): texts or make_transcript(p) for form, texts in kinds for p in speakers}


@pytest.mark.parametrize(
    ("tiers", "pattern"),
    [
        (make_tiers(("{}_emotion", MOODS), ("{}_words", None)), "{speaker}_emotion"),
        (make_tiers(("Stimmung@{}", MOODS), ("Rede@{}", None)), "Stimmung@{speaker}"),
        (make_tiers(("{} affect", MOODS), ("{} gesture", HANDS)), "{speaker} affect"),
        (make_tiers(("{}_emotion", MOODS), ("{}_valence", NUMBERS)), "{speaker}_emotion"),
        (make_tiers(("{}_emo", MOODS), speakers=("P_01", "P_02", "Q_01")), "{speaker}_emo"),
        (make_tiers(("{}", MOODS)), "{speaker}"),
        (make_tiers(("{}", MOODS), speakers=("Speaker 1", "Speaker 2")), "{speaker}"),
        (make_tiers(("{}", None), ("{}-mood", MOODS)), "{speaker}-mood"),
        (make_tiers(("{}", None)), "{speaker}"),
        (make_tiers(("{}_code", [""] * 3)), "{speaker}_code"),
        (make_tiers(("{}_words", None), ("{}_comments", None)), "{speaker}_words"),
        (make_tiers(("emotion_{}", MOODS), speakers=("rater1", "rater2")), "emotion_{rater}"),
        (make_tiers(("{}_mood_r1", MOODS), ("{}_mood_r2", MOODS)), "{speaker}_mood_{rater}"),
        (make_tiers(("mood_{}_r1", MOODS), ("mood_{}_r2", MOODS)), "mood_{speaker}_{rater}"),
        ({"emotion": MOODS, "transcript": make_transcript("x"), "gesture": HANDS}, "emotion"),
        ({"code": MOODS, "transcript": make_transcript("x")}, "code"),
        ({"transcript": make_transcript("x")}, None),
        ({"words": ["the", "a", "the", "a", "the"], "tier 2": ["one", "two", "three"]}, None),
    ],
)
def test_the_pattern_is_inferred(tiers, pattern):
    assert guess_tiers(make_entries(tiers), None) == pattern


def test_phones_are_not_classes():
    assert guess_tiers(make_entries({"MAU": list("aeaeaiai")}, seconds=0.08), None) is None


def test_a_target_picks_its_tiers():
    tiers = make_tiers(("{}_emotion", MOODS), ("{}_valence", NUMBERS))
    assert guess_tiers(make_entries(tiers), "Valence") == "{speaker}_valence"


def test_ambiguous_tiers_raise_an_error():
    with pytest.raises(InputError, match=r"could hold the labels: .*{speaker}_hands"):
        guess_tiers(make_entries(make_tiers(("{}_code", MOODS), ("{}_hands", HANDS))), None)
    with pytest.raises(InputError, match=r"if they are raters', --tiers '{rater}_emotion'"):
        guess_tiers(make_entries(make_tiers(("{}_emotion", MOODS)), overlapping=True), None)


@given(st.lists(st.text("ab1_ @{}*.(é", min_size=1, max_size=7), min_size=1, max_size=4))
def test_any_names_give_a_pattern_or_an_input_error(names):
    names = [name.strip() or "x" for name in names]
    try:
        pattern = guess_tiers(make_entries(dict.fromkeys(names, MOODS)), None)
    except InputError as error:
        assert "--tiers" in str(error)
    else:
        assert any(map(compile_tier_pattern(pattern).fullmatch, names))
