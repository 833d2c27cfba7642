from tests.support.shared import ROOT
from zooport.translate.listing import MARK, with_operator_lists


def test_the_manual_lists_the_operators_of_the_tables():
    page = (ROOT / "docs" / "translation.md").read_text()
    assert page == with_operator_lists(page), "run `make operators`"


def test_a_stale_list_is_replaced():
    page = with_operator_lists(f"Text.\n{MARK}\n`GONE`\n")
    assert page.startswith("Text.\n")
    assert "`CONV_2D`" in page
    assert "GONE" not in page
