import re
import runpy
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = [
    *sorted(REPOSITORY_ROOT.glob("*.md")),
    *sorted(DOCS_DIRECTORY.glob("*.md")),
    REPOSITORY_ROOT / "stylecap/starter/README.md",
]


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_generated_references_are_up_to_date():
    generator = runpy.run_path(DOCS_DIRECTORY / "generate_reference.py")
    for file_name, generate_page in generator["GENERATORS_BY_FILE_NAME"].items():
        assert (DOCS_DIRECTORY / file_name).read_text() == generate_page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), f"{target}#{anchor}"


def test_named_definitions_are_in_the_named_modules():
    text = "".join(page.read_text() for page in PAGES)
    references = re.findall(r"`(\w+)` in `(\w+/[\w/]+\.py)`", text)
    assert references
    for name, module_path in references:
        source = (REPOSITORY_ROOT / "stylecap" / module_path).read_text()
        assert re.search(rf"(?m)^(class |def )?{name}\b", source), f"{name} in {module_path}"
