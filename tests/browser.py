"""Headless Chromium. The `page` fixture is there for every test."""

import shutil
from urllib.parse import urlsplit

import pytest

MARKUP = "<img src=x onerror=alert(1)></script><a href='//x.test'>&amp;\"%{y}{{7*7}}"


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # No name resolves, so not even the browser's own background traffic leaves the machine.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        arguments += ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """Fails its test on a script error, a breach of the content policy, a dialog or a foreign request."""
    context = chromium.new_context(viewport={"width": 1280, "height": 900})
    page, faults = context.new_page(), []

    def foreign(url):
        return not url.startswith("file:") and urlsplit(url).hostname != "127.0.0.1"

    def complain(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    context.route(foreign, lambda route: (faults.append(route.request.url), route.abort()))
    page.on("console", complain)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    context.close()
    assert not faults, faults


def drawn(page, title):
    """The plot with that title, once Plotly has drawn it."""
    plot = page.get_by_role("img", name=title, exact=True)
    plot.scroll_into_view_if_needed()
    plot.locator(".trace").first.wait_for(state="attached")
    return plot


def fits_the_screen(page):
    page.wait_for_load_state()  # After a click, the text is there before the style sheet.
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
