import re

import pytest

from tests.docs import ROOT, blocks
from tests.markets import sql

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", ["docs/serving.md", "docs/policies.md"])
def test_python_examples_run(page):
    examples = blocks(page, "python")
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})


def test_the_readmes_commands_and_the_query_on_their_result(cli, tmp_path):
    """Cut to one small day. `up` and `down` have tests of their own."""
    init, run, *_ = (line.partition("#")[0].split()[1:] for line in blocks("README.md", "sh")[1].splitlines())
    cli(*init, cwd=tmp_path)
    spec = tmp_path / "experiment.toml"
    spec.write_text(spec.read_text().replace("days = 14", "days = 1").replace("200_000", "20_000"))
    assert "explore: CONTINUE" in cli(*run, cwd=tmp_path).stdout
    [query] = blocks("docs/database.md", "sql")
    assert sql(query.replace("'demo'", "'cold-ads'"))[0][0] == "shown"
