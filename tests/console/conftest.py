import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.deployment import PATIENCE_SECONDS

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture
async def page(headrace):
    """Fails the test on any script error, policy violation, or request to another site."""
    chromium = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not chromium:
        pytest.skip("Chromium is not installed; put it on PATH, or name it in CHROMIUM")
    faults = []

    def check_message(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith((headrace.url, "data:", "blob:")):
            faults.append(request.url)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(locale="en-GB", timezone_id="UTC")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", check_message)
        page.on("request", check_request)
        yield page
        await browser.close()
    assert not faults
