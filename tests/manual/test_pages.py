"""The Python on the pages for look-up runs, and every link leads somewhere."""

import re
import shutil

import pytest

from tests.helpers import ROOT
from tests.manual.pages import GUIDES, PAGES, blocks

EXAMPLES = [
    pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")
    for page in PAGES
    for number, (language, _, code) in enumerate(blocks(page))
    if language == "python" and page not in GUIDES
]


@pytest.fixture(scope="module")
def folder(manual_folder, tmp_path_factory):
    return shutil.copytree(manual_folder, tmp_path_factory.mktemp("pages") / "copy")


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {"__name__": "example"}
    exec(code, names)
    assert "\nassert " in code or any("tfx_audio" in repr(value) for value in names.values())


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```", "", page.read_text())
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((\S+?)\)", prose)):
            target = page.parent / path if path else page
            assert target.is_file(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]
