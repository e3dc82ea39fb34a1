"""The docs are true: their commands run, their links lead somewhere, and they name every key."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, command

import fedbatch
from fedbatch.claims.checking import CLAIMS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEMA = fedbatch.Scenario.model_json_schema()
SECTIONS = [SCHEMA, *SCHEMA["$defs"].values()]


@pytest.mark.system
@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/tutorial.md", "docs/extending.md", "docs/flower.md", "docs/experiments.md"],
)
def test_a_pages_commands_and_code_run_in_order(page):
    ran = 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if named := re.match(r"# (\w+\.(?:yaml|py))\n", block):
            Path(named[1]).write_text(block)
        elif language == "python":
            subprocess.run([sys.executable, "-c", block], check=True)
        elif language == "sh":
            for line in re.findall(r"^fedbatch (.*)", block, re.MULTILINE):
                command(*shlex.split(line, comments=True))
                ran += 1
    assert ran


def test_the_scenario_reference_names_every_key_and_kind_and_no_other_key():
    text = (ROOT / "docs/scenario.md").read_text()
    keys = {key for section in SECTIONS for key in section.get("properties", {})}
    kinds = [section.get("properties", {}).get("kind", {}) for section in SECTIONS]
    words = {word for kind in kinds for word in kind.get("enum", [kind.get("const")]) if word}
    assert keys | words <= set(re.findall(r"`(\w+)`", text))
    tables = re.findall(r"\| Key \| Default .*?\n\n", text, re.DOTALL)
    assert (
        len(tables) == 4
        and {key for table in tables for key in re.findall(r"^\| `(\w+)`", table, re.MULTILINE)}
        <= keys
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }


def test_the_theory_page_gives_the_command_of_every_claim_and_of_no_other():
    assert set(re.findall(r"--only (\w+) ?", (ROOT / "docs/theory.md").read_text())) - {
        "NAME"
    } == set(CLAIMS)
