"""The manual's links lead somewhere, and it names all that a user can type or call."""

import re

import pytest

from harness import ROOT

README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))
BASELINE = (ROOT / "tests/contracts/baseline.txt").read_text()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchor, repeats = stem, 0
        while anchor in found:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        found.add(anchor)
    return found


def relative_links(page):
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def broken_links(page):
    broken = []
    for link in relative_links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def unmentioned(names, *pages):
    """Those that no code span of these pages holds as a whole word."""
    assert names
    spans = [span for page in pages for span in re.findall(r"`([^`]+)`", prose(ROOT / "docs" / page))]
    return set(names) - set(re.findall(r"[\w-]+", " ".join(spans)))


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# It's `here`\n## Twice\n## Twice\n```\n# A comment\n```\n")
    sound = ["other.md", "other.md#its-here", "other.md#twice-1", "#top", "https://example.org/#far"]
    broken = ["absent.md", "other.md#top", "other.md#a-comment", "other.md#twice-2", "#twice"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n`sum[k](code)`\n" + "\n".join(f"[`a`]({link})" for link in sound + broken))
    assert broken_links(page) == broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\((docs/[^)]+)\)", README.read_text(), re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == PAGES


def test_every_command_and_option_is_described():
    lines = re.findall(r"^command: computectl (.*)", BASELINE, re.MULTILINE)
    words = {word for line in lines for word in line.split()} - {"VALUE", "-h"}
    assert unmentioned(words, "computectl.md", "training.md") == set()


def test_every_setting_is_described():
    keys = re.findall(r"^setting: (?:\S+\.)?(\w+)$", BASELINE, re.MULTILINE)
    assert unmentioned(keys, "configuration.md") == set()


@pytest.mark.parametrize("protocol", ["compute.proto", "inference.proto"])
def test_every_method_is_described(protocol):
    methods = re.findall(r"^\s*rpc (\w+)", (ROOT / "proto" / protocol).read_text(), re.MULTILINE)
    assert unmentioned(methods, "protocol.md") == set()


@pytest.mark.parametrize("layer", ["backends", "compiler", "daemon"])
def test_the_architecture_names_every_folder(layer):
    page = (ROOT / "docs/architecture.md").read_text()
    folders = {source.parent.name for source in ROOT.glob(f"{layer}/*/*.c")}
    assert folders
    assert {folder for folder in folders if not re.search(rf"\b{folder}/", page)} == set()
