"""The manual's Python runs, and its links lead somewhere."""

import re
import shutil

import pytest

from tests.helpers import MODEL_2, ROOT, call, save, tone

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sounds):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(sounds, folder / "recordings")
    shutil.copytree(ROOT / "components", folder / "components")
    save(folder / "new.wav", tone(4000, 350))
    shutil.copytree(MODEL_2, folder / "out/model/1")
    call("export", MODEL_2, folder / "model.onnx", "--format", "onnx")
    return folder


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {"__name__": "example"}
    exec(code, names)
    assert "\nassert " in code or any("tfx_audio" in repr(value) for value in names.values())


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        for path, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((\S+?)\)", page.read_text())
        ):
            target = page.parent / path if path else page
            assert target.is_file(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]
