"""Make the README's sample report and its picture, so that both come from the benchmarks' run.

The report is printed. The picture is saved in build/bench, to be copied to docs/images.
"""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from wall_time import ROOT, model_path

import layerprof

CHOSEN_LAYER = "layer1.1.conv2"


def save_picture(report: Path, picture: Path) -> None:
    chromium = subprocess.check_output([ROOT / "tools" / "install_chromium.sh"], text=True).strip()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1440, "height": 1040}, device_scale_factor=1.25)
        page.goto(report.as_uri())
        page.wait_for_selector("[data-state=ready]")
        page.locator(f"[aria-label*='{CHOSEN_LAYER}']").first.dispatch_event("click")
        page.screenshot(path=picture)


def main() -> None:
    print(layerprof.run(demo=True))
    picture = ROOT / "build" / "bench" / "report.png"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        layerprof.tune(model_path("resnet18"), Path(folder, "resnet18.plan")).save(report)
        save_picture(report, picture)
    print(f"The picture is {picture.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
