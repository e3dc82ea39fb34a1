import gc
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import Phase, settings

from clients.support import plugins
from fedbatch.runtimes.flower.isolation import SWITCHES

os.environ.update(SWITCHES)
# Idle threads would spin on the core of the other worker.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
sys.path.append(str(Path(__file__).parent))  # for `support`

gc.set_threshold(50_000)  # at the usual 700, collecting takes a twentieth of the suite
os.fsync = lambda _: None  # no test cuts the power

# Shrinking a failed scenario would take minutes of runs.
settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("support")

from containers import Compose  # noqa: E402
from support import ROOT, need  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "compose", "offline"} & set(item.fixturenames):
            item.add_marker("system")


def pytest_collection_finish():
    gc.freeze()  # the imported modules


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _without_earlier_objects():
    """A scenario that was read and never run keeps its Python objects, and errors would be blamed on them."""
    plugins._objects.clear()


@pytest.fixture
def reference_data():
    """The path of one of the public data files that are kept outside the repository."""

    def find(name):
        path = Path(os.environ.get("FEDBATCH_TEST_DATA", ROOT.parent / "shared" / "data"), name)
        need(path.is_file(), f"{name} is absent: set FEDBATCH_TEST_DATA to a folder that holds it")
        return str(path)

    return find


@pytest.fixture(scope="session")
def offline():
    """A command prefix that leaves the command a loopback device and no other network."""
    prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]
    works = (
        shutil.which("unshare")
        and not subprocess.run([*prefix, "true"], capture_output=True).returncode
    )
    need(works, "cannot make a network namespace")
    return prefix


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "Chromium is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def open_report(browser):
    """Opens a report offline. Any complaint or network request of the page fails the test."""
    complaints = []
    context = browser.new_context(offline=True)

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r.url)
        )
        page.goto(Path(path).absolute().as_uri())
        page.wait_for_selector("body.drawn", timeout=90_000)
        return page

    yield open_page
    context.close()
    assert not complaints


@pytest.fixture
def compose(tmp_path_factory):
    """Makes `Compose` projects, and takes them down afterwards."""
    answers = (
        shutil.which("docker")
        and not subprocess.run(["docker", "ps"], capture_output=True).returncode
    )
    need(answers, "no Docker engine answers")
    projects = []

    def project(folder, **variables):
        projects.append(Compose(folder, **variables))
        return projects[-1]

    with FileLock(tmp_path_factory.getbasetemp().parent / "engine.lock"):  # one test at a time
        yield project
        for made in projects:
            made.close()
