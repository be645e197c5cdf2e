"""The manual's code runs and its links lead somewhere."""

import re

import pytest

from tests.programs import ROOT, require, run_python

FRAMEWORKS = {"jax", "paddle", "torch"}
PAGES = {path.name: path for path in ROOT.glob("*.md")}
PAGES |= {path.relative_to(ROOT / "docs").as_posix(): path for path in ROOT.glob("docs/**/*.md")}


def blocks(page, language):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in sorted(PAGES) if blocks(page, "python") and page != "keras.md"]
)
def test_the_code_runs_and_loads_only_the_frameworks_that_it_names(page):
    code = "\n".join(blocks(page, "python"))
    named = FRAMEWORKS & set(re.findall(r"(?m)^(?:import|from) (?:ctc_op\.)?(\w+)", code))
    for framework in named:
        require(framework)
    loaded = run_python(f"{code}\nimport sys; print(*sys.modules)", MPLBACKEND="agg").split()
    assert FRAMEWORKS & set(loaded) == named


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_keras_recipe_trains_on_each_back_end(backend):
    require("keras")
    require(backend)
    code = "\n".join([*blocks("keras.md", "python"), "print(keras.backend.backend())"])
    assert run_python(code, KERAS_BACKEND=backend).split() == [backend]


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.source
@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_files_and_headings(page):
    text = PAGES[page].read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
