"""The generated pages are current, and every link leads to a file and a heading that exist."""

import re
import runpy

from support import ROOT

from hero_flwr.methods import methods

PAGES = [ROOT / "README.md", ROOT / "benchmarks" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", re.sub(r"\]\([^)]*\)", "]", prose(page)))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links():
    pattern = r"\]\((?!https?:)([^)#]*)#?([^)]*)\)"
    return [(page, *link) for page in PAGES for link in re.findall(pattern, prose(page))]


def test_generated_pages_are_current():
    for name, text in runpy.run_path(ROOT / "docs" / "generate.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run: python docs/generate.py"


def test_links_lead_somewhere():
    assert links()
    assert [(page.name, target) for page, target, _ in links() if not (page.parent / target).exists()] == []


def test_links_to_a_section_name_one_of_its_headings():
    sections = [(page.name, page.parent / (target or page.name), anchor) for page, target, anchor in links() if anchor]
    assert sections
    assert [(name, target.name, anchor) for name, target, anchor in sections if anchor not in anchors(target)] == []


def test_every_method_has_an_anchor_among_the_settings():
    assert set(methods()) <= anchors(ROOT / "docs" / "settings.md")


def test_the_readme_leads_to_every_page():
    linked = {ROOT / target for page, target, _ in links() if page == ROOT / "README.md"}
    assert set((ROOT / "docs").glob("*.md")) - linked == set()


def test_scripts_that_the_pages_name_exist():
    named = {name for page in PAGES for name in re.findall(r"(?:benchmarks|examples)/[\w/]+\.py", page.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).is_file()] == []


def test_pages_that_the_code_names_exist():
    sources = (ROOT / "hero_flwr").rglob("*.py")
    named = {name for source in sources for name in re.findall(r"docs/[\w/-]+\.md", source.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).is_file()] == []
