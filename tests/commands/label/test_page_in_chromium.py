import csv
import io
import re
import time
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile

from affectflow.commands.label.clips import Item, encode_clips
from affectflow.commands.label.page import build_class_question, build_rating_question, render_page
from affectflow.demo.face import write_face_video
from rater import Rater, open_browser
from workflow_helpers import synthesise_speech

pytestmark = pytest.mark.slow

MOODS = build_class_question("label", ["calm", "lively", "sad"], None)
SLIDER = build_rating_question("label", (-1, 1), None)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    soundfile.write(audio := directory / "a.wav", synthesise_speech(4), 16000)
    write_face_video(face := directory / "a.mp4", np.zeros(100), np.arange(100) / 25, seed=1)
    items = [
        Item(f"s{n}", 0, n + 1, str(audio), video=str(face) if n == 1 else None, suggested=n == 0)
        for n in range(4)
    ]
    return encode_clips(items)[0]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as context:
        yield context


@pytest.fixture(autouse=True)
def close_tabs(context):
    yield
    for tab in context.pages[1:]:
        tab.close()


@pytest.fixture
def write_page(clips, tmp_path):
    def write(question, name="page.html"):
        (tmp_path / name).write_text(render_page(question, clips), "utf-8")
        return tmp_path / name

    return write


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_answers(path, target="label"):
    """Return the answers by clip. Clip n ends at n + 1 seconds, as does its item code."""
    return {int(row["item"][-8:], 16) // 1000 - 1: row[target] for row in read_rows(path)}


def test_a_rater_plays_answers_skips_and_goes_back_by_keyboard(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    assert anna.wait_for_playback() == pytest.approx(1, abs=0.15)
    anna.press("1")
    assert anna.wait_for_playback() == pytest.approx(2, abs=0.15)
    assert anna.tab.evaluate("player.videoWidth") == 192
    for width in (1280, 375):
        anna.tab.set_viewport_size({"width": width, "height": 667})
        assert anna.tab.evaluate("document.documentElement.scrollWidth") <= width
    anna.press("ArrowRight", "3", "ArrowLeft")
    assert all(map(anna.has_text, ["Clip 3 of 4", "2 answered", "holds recordings"]))
    assert anna.tab.get_by_role("button", pressed=True).inner_text().endswith("sad")
    anna.press("2", " ")
    assert anna.tab.evaluate("player.paused")
    anna.press("9", "x", "1")
    assert anna.has_text("You have answered 3 of 4")

    rows = read_rows(saved := anna.save(tmp_path))
    assert ",".join(rows[0]) == "item,rater,label,suggested,answered,options,browser_id"
    assert {row["options"] for row in rows} == {"calm;lively;sad"}
    assert read_answers(saved) == {0: "calm", 2: "lively", 3: "calm"}
    assert [(row["rater"], row["suggested"]) for row in rows[:2]] == [("Anna", "yes"), ("Anna", "")]
    assert 0 <= (datetime.now(UTC) - datetime.fromisoformat(rows[0]["answered"])).days < 1
    anna.tab.get_by_text("first clip without an answer").click()
    assert anna.has_text("Clip 2 of 4")


def test_key_repeat_answers_one_clip(context, write_page):
    anna = Rater(context, write_page(MOODS), "Anna")
    for _ in range(3):
        anna.tab.keyboard.down("1")
    assert anna.has_text("1 answered")


def test_answers_persist_per_page_and_rater(context, write_page, tmp_path):
    first, second = write_page(MOODS), write_page(MOODS, "second.html")
    anna = Rater(context, first, "Anna")
    anna.press("1", "2")
    anna.tab.close()
    ben, other = Rater(context, first, "Ben"), Rater(context, second, "Anna")
    assert ben.has_text("0 answered") and other.has_text("0 answered")
    ben.press("3")
    other.press("2")
    anna, second_tab = (Rater(context, first, name, resume=True) for name in (" anna ", "Anna"))
    assert anna.has_text("Clip 3 of 4")
    second_tab.press("ArrowRight", "1")
    anna.press("3")
    saved = [rater.save(tmp_path) for rater in (anna, ben, other)]
    assert list(map(read_answers, saved)) == [
        {0: "calm", 1: "lively", 2: "sad", 3: "calm"},
        {0: "sad"},
        {0: "lively"},
    ]
    assert not any("(1)" in path.name for path in saved)
    ben.tab.get_by_text("Change rater").click()
    ben.tab.get_by_text("Go on as Anna (4 answered)").click()
    assert ben.has_text("You have answered 4 of 4")


def test_a_saved_answer_can_be_retracted(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.press("1", "2", "ArrowLeft", "Delete")
    assert read_answers(anna.save(tmp_path)) == {0: "calm"}
    anna.press("3", "ArrowLeft", "ArrowLeft", "Backspace")
    assert anna.has_text("Some answers are in no file yet")
    assert read_answers(anna.save(tmp_path)) == {0: "", 1: "sad"}


def test_ratings_by_keyboard(context, write_page, tmp_path):
    anna = Rater(context, write_page(build_rating_question("valence", (-3, 3), None)), "Anna")
    anna.press("-", "3", "0", "7", "3", "-", "1")
    assert read_answers(anna.save(tmp_path), "valence") == {0: "-3", 1: "0", 2: "3", 3: "-1"}

    slider_page = write_page(build_rating_question("valence", (-1, 1), None), "slider.html")
    ben = Rater(context, slider_page, "Ben")
    ben.press("Enter", "5", "Enter")
    assert ben.has_text("0 answered")
    ben.press("Backspace", *"-0,25", "Enter", "ArrowUp", "ArrowUp", "ArrowUp", "Enter")
    ben.tab.locator("#slider").click(position={"x": 1, "y": 20})
    ben.press("Enter")
    assert read_answers(ben.save(tmp_path), "valence") == {0: "-0.25", 1: "0.15", 2: "-1"}


def test_user_text_is_escaped(context, write_page, tmp_path):
    classes = ["</script><img src=x>", "=1+1", 'so-so, "meh"', "غصہ {{ 1 }}"]
    page = write_page(build_class_question("@mood", classes, "<b>How?</b> <!--"))
    rater = Rater(context, page, "=Zoë <i>/..")
    assert all(map(rater.has_text, [*classes, "<b>How?</b> <!--", "=Zoë <i>/.."]))
    rater.press(*"1234")
    saved = rater.save(tmp_path)
    assert saved.name.endswith("-_Zoë_i_.csv") and read_rows(saved)[0]["rater"] == "'=Zoë <i>/.."
    assert list(read_answers(saved, "'@mood").values()) == [classes[0], "'=1+1", *classes[2:]]


def test_without_storage_the_page_warns_and_still_saves(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.tab.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    anna.press("1", "2")
    assert anna.has_text("will not keep your answers")
    anna.tab.get_by_text("Change rater").click()
    anna.tab.get_by_text("Go on as Anna (2 answered)").press("Enter")
    assert read_answers(anna.save(tmp_path)) == {0: "calm", 1: "lively"}
    with anna.tab.expect_event("dialog") as dialog:
        anna.tab.close(run_before_unload=True)
    dialog.value.accept()


def get_centre(rater, selector):
    box = rater.tab.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def enable_touch(context, rater):
    """Emulate a phone, and return the DevTools session that dispatches its touch events."""
    rater.tab.set_viewport_size({"width": 390, "height": 700})
    session = context.new_cdp_session(rater.tab)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    return session


def dispatch_touch(session, points, timestamp):
    """Touch `points` in order. An explicit `timestamp` makes intervals independent of CPU load."""
    for index, (x, y) in enumerate(points):
        event = {"type": "touchMove" if index else "touchStart", "touchPoints": [{"x": x, "y": y}]}
        session.send("Input.dispatchTouchEvent", event | {"timestamp": timestamp})
    event = {"type": "touchEnd", "touchPoints": [], "timestamp": timestamp + 0.02}
    session.send("Input.dispatchTouchEvent", event)


def test_a_double_click_answers_one_clip(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.tab.get_by_role("button", name="Skip").click()
    anna.press("ArrowRight")
    anna.tab.get_by_role("button", name="sad").dblclick()
    assert anna.has_text("Clip 4 of 4") and anna.has_text("Second click ignored")
    anna.tab.get_by_role("button", name="calm").click()
    assert read_answers(anna.save(tmp_path)) == {2: "sad", 3: "calm"}


def test_a_double_tap_answers_one_clip(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    session = enable_touch(context, anna)
    anna.press("ArrowRight", "ArrowRight")
    x, y = get_centre(anna, "#choices button >> nth=1")
    start_time = time.time()
    # Chromium counts the second tap as a single tap, since it is 30 pixels from the first.
    for x_offset, delay in [(0, 0), (30, 0.25)]:
        dispatch_touch(session, [(x + x_offset, y)], start_time + delay)
    anna.tab.get_by_text("Second click ignored").wait_for()
    assert anna.has_text("1 answered")
    dispatch_touch(session, [(x, y)], start_time + 0.9)
    anna.tab.get_by_text("You have answered 2 of 4").wait_for()
    assert read_answers(anna.save(tmp_path)) == {2: "lively", 3: "lively"}


def test_a_double_click_does_not_reach_the_next_clips_slider(context, write_page, tmp_path):
    anna = Rater(context, write_page(SLIDER), "Anna")
    anna.press("ArrowRight", "ArrowRight")
    slider_centre = get_centre(anna, "#slider")
    anna.press("ArrowRight", "1")
    anna.tab.get_by_role("button", name="Answer Enter").dblclick()
    assert anna.has_text("You have answered 1 of 4")
    # Any control may lie where the slider appears, depending on the viewport and the clip.
    anna.tab.locator("#unanswered").evaluate(
        "(button, [x, y]) => button.style = `position: fixed; left: ${x - 9}px; top: ${y - 9}px`",
        slider_centre,
    )
    anna.tab.mouse.dblclick(*slider_centre)
    assert anna.has_text("Clip 1 of 4")
    assert read_answers(anna.save(tmp_path)) == {3: "1"}


def test_overlapping_keys_answer_one_clip(context, write_page):
    anna = Rater(context, write_page(MOODS), "Anna")
    session, timestamp = context.new_cdp_session(anna.tab), time.time()
    for key in "12":
        event = {"type": "keyDown", "key": key, "timestamp": timestamp}
        session.send("Input.dispatchKeyEvent", event)
    assert anna.has_text("1 answered") and anna.has_text("2 was ignored")


@pytest.mark.parametrize(
    "question, keys, expected",
    [
        (build_rating_question("label", (1, 10), None), "101510", ["10", "1", "5", "10"]),
        (
            build_rating_question("label", (0, 10), None),
            [*"1001", "Enter", "0"],
            ["10", "0", "1", "0"],
        ),
        (build_rating_question("label", (-2, 5), None), "-43.52-1", ["2", "-1"]),
        (
            build_class_question("label", list(map(str, range(1, 19))), None),
            "12318",
            ["12", "3", "18"],
        ),
        (
            build_class_question("label", ["-1", "0", "1", "unsure"], None),
            "1-1a",
            ["1", "-1", "unsure"],
        ),
    ],
)
def test_a_typed_number_answers_one_clip(context, write_page, tmp_path, question, keys, expected):
    anna = Rater(context, write_page(question), "Anna")
    anna.press(*keys)
    assert read_answers(anna.save(tmp_path)) == dict(enumerate(expected))


def test_an_ambiguous_digit_advances_after_a_timeout(context, write_page, tmp_path):
    anna = Rater(context, write_page(build_rating_question("label", (0, 10), None)), "Anna")
    anna.press("1")
    anna.tab.get_by_text("Clip 2 of 4").wait_for()
    anna.press("0")
    assert read_answers(anna.save(tmp_path)) == {0: "1", 1: "0"}


def test_the_displayed_rating_is_stored_however_the_clip_is_left(context, write_page, tmp_path):
    page = write_page(SLIDER)
    anna = Rater(context, page, "Anna")
    anna.press(*"0.5", "Enter", "ArrowLeft")
    anna.tab.locator("#slider").click(position={"x": 1, "y": 20})
    anna.tab.get_by_role("button", name="Next").click()
    anna.press(*"0.2", "ArrowLeft", "ArrowRight", "ArrowRight", *"0.3")
    saved = anna.save(tmp_path)
    assert read_answers(saved) == {0: "-1", 1: "0.2", 2: "0.3"}
    assert {row["options"] for row in read_rows(saved)} == {"-1 to 1"}
    anna.press("5")
    anna.tab.get_by_text("Change rater").click()
    anna.tab.get_by_text("Go on as Anna").press("Enter")
    anna.press(*"0.4")
    anna.tab.close()
    anna = Rater(context, page, "Anna", resume=True)
    assert read_answers(anna.save(tmp_path)) == {0: "-1", 1: "0.2", 2: "0.35", 3: "0.4"}


def test_an_invalid_rating_blocks_navigation_and_stores_no_prefix(context, write_page):
    anna = Rater(context, write_page(SLIDER), "Anna")
    anna.press("1", "5", "ArrowRight")
    assert all(map(anna.has_text, ["Clip 1 of 4", "0 answered", "Not recorded"]))
    anna.press("Delete", "ArrowRight")
    assert anna.has_text("Clip 2 of 4") and anna.has_text("0 answered")
    anna.press("ArrowUp", "x")
    assert anna.has_text("1 answered")


def test_scrolling_from_the_slider_gives_no_rating(context, write_page):
    anna = Rater(context, write_page(SLIDER), "Anna")
    session = enable_touch(context, anna)
    x, y = get_centre(anna, "#slider")
    dispatch_touch(session, [(x + 60, y - step) for step in range(0, 120, 20)], time.time())
    assert anna.has_text("0 answered") and not anna.tab.input_value("#number")
    dispatch_touch(session, [(x + step, y) for step in range(0, 200, 38)], time.time())
    assert anna.has_text("1 answered") and anna.tab.input_value("#number") == "1"


def test_space_plays_after_a_download_by_keyboard(context, write_page):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.press("1", "ArrowRight", "ArrowRight")
    anna.wait_for_playback()
    with anna.tab.expect_download():
        anna.tab.get_by_role("button", name="Save answers").press("Enter")
    anna.tab.evaluate("() => { player.pause(); player.currentTime = 0 }")
    anna.press(" ")
    assert not anna.tab.evaluate("player.paused")


def test_a_stale_tab_overwrites_no_answer(context, write_page, tmp_path):
    page = write_page(MOODS)
    first, second = Rater(context, page, "Anna"), Rater(context, page, "Anna", resume=True)
    first.press("1", "2")
    second.tab.get_by_text("2 answered", exact=True).wait_for()
    second.press("3")
    assert second.has_text("in another tab") and second.has_text("Clip 3 of 4")
    second.press("3")
    first.tab.get_by_text("3 answered", exact=True).wait_for()
    assert read_answers(first.save(tmp_path)) == {0: "calm", 1: "lively", 2: "sad"}


def test_a_blocked_download_is_not_reported_as_saved(context, write_page):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.tab.evaluate("() => { HTMLAnchorElement.prototype.click = () => {} }")
    anna.press("2")
    anna.tab.get_by_role("button", name="Save answers").click()
    assert not anna.has_text("Saved")
    anna.tab.get_by_text("No file in your downloads?").click()
    text = anna.tab.get_by_label("Your answers as CSV").input_value()
    assert [row["label"] for row in csv.DictReader(io.StringIO(text))] == ["lively"]


def test_two_raters_with_one_name_do_not_share_answers(context, write_page, tmp_path):
    page = write_page(MOODS)
    first = Rater(context, page, "Anna")
    first.press("1")
    second = Rater(context, page, "anna")
    second.press("Enter")
    assert second.has_text("already used this name") and not second.has_text("Clip 2")
    second.press(*" B", "Enter", "2")
    resumed = Rater(context, page, "Anna", resume=True)
    paths = [rater.save(tmp_path) for rater in (first, resumed, second)]
    # Empty storage is what another browser has.
    first.tab.evaluate("localStorage.clear()")
    third = Rater(context, page, "Anna")
    third.press("3")
    paths.append(third.save(tmp_path))
    assert [read_answers(path)[0] for path in paths] == ["calm", "calm", "lively", "sad"]
    browser_ids = [read_rows(path)[0]["browser_id"] for path in paths]
    assert browser_ids[0] == browser_ids[1] and len(set(browser_ids)) == 3
    assert all(re.fullmatch("[a-z][0-9a-f]+", browser_id) for browser_id in browser_ids)
    assert "(1)" not in paths[3].name


def test_a_correction_is_later_even_if_the_clock_is_set_back(context, write_page, tmp_path):
    anna = Rater(context, write_page(MOODS), "Anna")
    anna.press("1")
    (original,) = read_rows(anna.save(tmp_path))
    anna.tab.evaluate("() => { Date.now = () => 1e12 }")
    anna.press("ArrowLeft", "2")
    assert anna.has_text("Some answers are in no file yet")
    (correction,) = read_rows(anna.save(tmp_path))
    assert correction["answered"] > original["answered"]
