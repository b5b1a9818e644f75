"""Chromium, with checks that apply to every page."""

import re
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from station_tools.web.server import serve_workspace
from support.review import open_workspace, write_review_store

TIMEOUT_MS = 30_000
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DEVICES = {
    "desktop-light": DESKTOP | {"color_scheme": "light"},
    "desktop-dark": DESKTOP | {"color_scheme": "dark"},
    "phone-light": PHONE | {"color_scheme": "light"},
    "phone-dark": PHONE | {"color_scheme": "dark"},
}


@pytest.fixture(scope="module")
def browser():
    arguments = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def device():
    """A key of DEVICES. Tests parametrize it."""
    return "phone-light"


@pytest.fixture
def page(browser, device):
    """A script error, policy violation, external request or unescaped name fails the test."""
    failures = []

    def reject_request(route):
        failures.append(route.request.url)
        route.abort()

    with browser.new_context(**DEVICES[device]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: failures.append(error))
        page.on(
            "console", lambda message: "Content Security" in message.text and failures.append(message.text)
        )
        page.on(
            "request", lambda request: request.url.endswith("/x") and failures.append("markup was parsed")
        )
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), reject_request)
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert page.locator("img[src=x]").count() == 0
    assert failures == []


@pytest.fixture(scope="session")
def store_template(tmp_path_factory):
    return write_review_store(tmp_path_factory.mktemp("review") / "store")


@pytest.fixture
def store(store_template, tmp_path):
    """A copy of `write_review_store`."""
    return shutil.copytree(store_template, tmp_path / "store")


@pytest.fixture
def serve_store():
    """A function that serves a storage directory on loopback, and returns the URL."""
    with ExitStack() as stack:

        def serve(directory):
            workspace = stack.enter_context(open_workspace(directory))
            return stack.enter_context(serve_workspace(workspace, "127.0.0.1", 0))[0]

        yield serve
