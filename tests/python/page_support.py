"""The HTML report, open in a real browser, as a reader sees it."""

import base64
import contextlib
import io
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

CHROMIUM = Path(__file__).resolve().parents[2] / ".env" / "chromium" / "chromium"
HANG_MS = 300_000  # No step should come near this, however slow the machine.


@contextlib.contextmanager
def chromium():
    assert CHROMIUM.exists(), "Chromium is missing; `make browser` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=HANG_MS)


class Page:
    """An open report. `close` fails the test if the page raised an error or made a request."""

    def __init__(self, browser, path, address="", **options):
        self.tab = browser.new_page(**{"viewport": {"width": 1400, "height": 900}, **options})
        self.tab.set_default_timeout(HANG_MS)
        self.problems = []
        self.requests = []
        self.is_refusal_expected = False  # For a test that makes a forbidden request on purpose.
        self.tab.on("pageerror", lambda error: self.problems.append(error.stack))
        self.tab.on("console", lambda message: self.problems.append(message.text))
        self.tab.on("dialog", lambda dialog: (self.problems.append("a dialog"), dialog.dismiss()))
        self.tab.on("request", lambda request: self.requests.append(request.url))
        self.url = path.as_uri()
        self.tab.goto(self.url + address)
        if options.get("java_script_enabled", True):
            self.tab.wait_for_selector("body[data-state]")

    def close(self):
        self.tab.context.close()
        if not self.is_refusal_expected:
            assert self.problems == []
            assert set(self.requests) == {self.url}

    def texts(self, selector):
        return self.tab.locator(selector).all_text_contents()

    def text(self, selector):
        return self.tab.locator(selector).inner_text()

    def widths(self, selector):
        measure = "nodes => nodes.map(node => node.getBoundingClientRect().width)"
        return self.tab.locator(selector).evaluate_all(measure)

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def click_button(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def views(self):
        return self.tab.locator("main > :visible").evaluate_all("cards => cards.map(one => one.id)")

    def cell(self, name):
        return self.tab.get_by_role("treeitem", name=name, exact=True)

    def share_of_icicle(self, name):
        """Counts the gap of one pixel after the cell."""
        return (self.cell(name).bounding_box()["width"] + 1) / self.widths("#cells")[0]

    def line(self, name):
        return self.tab.locator(".line").filter(has=self.tab.get_by_text(name, exact=True))

    def names(self):
        return self.texts(".line .name")

    def figures(self, name):
        cells = self.line(name).locator("> *").all_text_contents()
        return dict(zip(self.texts("#headings > *"), cells, strict=True))

    def marked(self):
        """What the icicle, the table, the roofline and the details each show as selected."""
        cells = self.tab.locator('.cell[aria-selected="true"]').all()
        return (
            *(cell.get_attribute("aria-label") for cell in cells),
            *self.texts('.line[aria-selected="true"] .name'),
            *self.texts("#plot .ring + text"),
            self.text("#details h2"),
        )

    def colours_as_seen(self, selector, deficiency):
        """The colour at the middle of each element, under the browser's model of that vision."""
        session = self.tab.context.new_cdp_session(self.tab)
        session.send("Emulation.setEmulatedVisionDeficiency", {"type": deficiency})
        picture = base64.b64decode(session.send("Page.captureScreenshot")["data"])
        image = Image.open(io.BytesIO(picture)).convert("RGB")
        boxes = [node.bounding_box() for node in self.tab.locator(selector).all()]
        middles = [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]
        return [image.getpixel(middle) for middle in middles]
