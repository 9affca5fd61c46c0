"""The page's chart of speed against error, in Chromium."""

from pathlib import Path

from page_support import Page, chromium
from program import output_of, results_of

STORED = Path(__file__).parents[1] / "fixtures" / "version_1" / "within_error.lprof"


def test_each_mix_is_a_point_and_the_plans_lies_within_the_limit(tmp_path):
    own, *mixes = results_of("show", STORED)[-1]["tuning"]["trade_offs"]
    (chosen,) = (mix for mix in mixes if mix["chosen"])
    output_of("show", STORED, "-o", tmp_path / "report.html")
    with chromium() as browser:
        page = Page(browser, tmp_path / "report.html")
        assert page.tab.locator("#trade-offs .point").count() == len(mixes)
        point = page.tab.locator("#trade-offs .point.ink-first")
        assert point.get_attribute("aria-label").startswith(f"{own['ms'] / chosen['ms']:.2f}x as")
        limit_x = page.tab.locator("#trade-offs .limit").evaluate("line => line.getBBox().x")
        assert float(point.get_attribute("cx")) < limit_x
        page.close()


def test_a_tuning_and_its_error_are_described_once(tmp_path):
    output_of("show", STORED, "-o", tmp_path / "report.html")
    with chromium() as browser:
        page = Page(browser, tmp_path / "report.html")
        (remarks,) = page.texts("#remarks")
        assert (remarks.count("Tuned "), remarks.count("within the limit")) == (1, 1)
        page.close()
