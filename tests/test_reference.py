from scripts.write_reference import DOCS, pages


def test_the_generated_docs_are_current():
    written = pages()
    stale = [page for page, content in written.items() if (DOCS / page).read_text() != content]
    assert not stale, "run python -m scripts.write_reference"
    assert {f"ops/{path.name}" for path in (DOCS / "ops").iterdir()} <= written.keys()
