"""Chromium, driven by key presses, and the checks that every state of the console must pass."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from .processes import TOOLS

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def type_into(scope, texts):
    """Replaces the text of each labelled field. `fill` would set it without any key event."""
    for label, text in texts.items():
        field = scope.get_by_role("textbox", name=label, exact=True).or_(scope.get_by_label(label, exact=True))
        field.press("Control+a")
        field.press("Delete")
        field.press_sequentially(text)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).press("Enter")


def go(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(page.locator("#loading")).to_have_count(0)


def after_a_refresh(page):
    """Waits for a second refresh to begin, by which time one has been drawn."""
    for _ in range(2):
        with page.expect_response("**/admin/me"):
            pass


def audit(page, picture):
    """Runs all of axe-core's rules in both themes and at both sizes, and saves a screenshot of each."""
    page.evaluate((TOOLS / "node/node_modules/axe-core/axe.min.js").read_text())
    rules = "axe.run({rules: {'target-size': {enabled: true}}})"
    for size, viewport in SIZES.items():
        page.set_viewport_size(viewport)
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            page.screenshot(path=f"{picture}-{size}-{theme}.png", full_page=not page.get_by_role("dialog").count())
            found = [(it["id"], it["nodes"][0]["html"]) for it in page.evaluate(rules)["violations"]]
            assert not found, (picture.name, size, theme, found)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= viewport["width"], (picture.name, size)
