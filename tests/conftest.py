import gc
import os
import shutil
import signal

import pytest
from services import services, stand_in_for_every_host
from support import TOKEN

from flrwatch.delivery import web

# A suite that is started in the background ignores SIGINT, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

# As the command does: most objects are modules, which collecting again and again only slows down.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """A run that cannot write beside its results leaves a note there, which must not be in the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. It lasts only for a module, since Playwright keeps an event loop running."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that notes its errors, and any request that it makes beyond this machine."""
    with browser.new_page(viewport={"width": 1200, "height": 1400}) as page:
        page.errors, page.outside = [], []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:")),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        yield page


@pytest.fixture
def hook(monkeypatch):
    """A webhook on loopback, whose URL holds a secret. Every address that Apprise calls leads there too."""
    monkeypatch.setattr(web, "PAUSES_BETWEEN_TRIES", (0.01, 0.01))
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    monkeypatch.setenv("HOOK_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with services() as server:
        server.url = f"{server.address}/hook?key=${{HOOK_TOKEN}}"
        stand_in_for_every_host(server, monkeypatch)
        yield server


@pytest.fixture
def without_report(monkeypatch):
    """For tests of many runs that never read the report, which takes a seventh of a small run."""
    monkeypatch.setattr("flrwatch.tasks.report.refresh_report", lambda project: "")


@pytest.fixture
def pagerduty(hook):
    return "pagerduty://routing@key"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI nothing may be skipped, whether for want of Chromium or of the public data."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report
