"""Drives a labelling page in Chromium, as a rater would."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest

from report_helpers import OFFLINE_FLAGS


def read_page_data(page):
    """Return the JSON embedded in the page."""
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text("utf-8"))[1])


@contextmanager
def open_browser(profile):
    """Yield a context with storage in `profile`. On exit, assert no errors or network requests."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    problems = []
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            profile, executable_path=chromium, args=OFFLINE_FLAGS, offline=True
        )
        context.set_default_timeout(20_000)
        context.on("console", lambda message: problems.append(message.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("request", lambda request: problems.append(request.url))
        yield context
        context.close()
    assert [text for text in problems if not re.match(r"data:|blob:|file:\S+\.html$", text)] == []


class Rater:
    def __init__(self, context, page, name, resume=False):
        """With `resume`, confirms that the answers stored under `name` are this rater's."""
        self.tab = context.new_page()
        self.tab.goto(page.as_uri())
        self.tab.get_by_label("Your name").fill(name)
        self.press("Enter")
        if resume:
            self.tab.get_by_role("button", name="Go on as").press("Enter")

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def has_text(self, text):
        return text in self.tab.inner_text("body")

    def wait_for_playback(self):
        """Wait until the clip plays, and return its duration in seconds."""
        for _ in range(400):
            time, length = self.tab.evaluate("[player.currentTime, player.duration]")
            if time > 0:
                return length
            self.tab.wait_for_timeout(50)
        raise AssertionError("the clip does not play")

    def save(self, directory):
        with self.tab.expect_download() as download:
            self.tab.get_by_role("button", name="Save answers").click()
        path = directory / download.value.suggested_filename
        # A browser numbers a second download of one name.
        path = path.with_stem(f"{path.stem} (1)") if path.exists() else path
        download.value.save_as(path)
        return path
