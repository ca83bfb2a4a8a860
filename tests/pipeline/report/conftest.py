import html
import json
import os
import re
import shutil
import subprocess

import pytest

PROBE = """<script>onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const plane = document.querySelector(".plane"), slider = plane.querySelector("input");
  const shown = () => [...plane.querySelectorAll("[data-slice]")].filter(s => s.offsetHeight);
  const before = shown();
  slider.value = 0; slider.dispatchEvent(new Event("input"));
  const gap = f => f.querySelector("figcaption").getBoundingClientRect().top
    - f.querySelector(".picture").getBoundingClientRect().bottom;
  document.body.dataset.probe = JSON.stringify({
    before: before.map(s => +s.dataset.slice), after: shown().map(s => +s.dataset.slice),
    heading: document.querySelector("h1").textContent,
    broken: [...document.images].filter(i => !i.naturalWidth).length,
    titles: all("figure > b").map(c => c.textContent),
    planes: all(".plane h3").map(h => h.textContent),
    too_wide: document.documentElement.scrollWidth > innerWidth,
    legend_gap: Math.max(...all("figure").map(gap)),
    verdict_bottom: document.querySelector("#verdict").getBoundingClientRect().bottom});
}</script>"""


@pytest.fixture
def in_browser(tmp_path):
    """What a page shows on a laptop's screen. Any page must pass the checks of its layout."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")

    def look(path):
        page = tmp_path / "page.html"
        page.write_text(path.read_text("utf-8") + PROBE, "utf-8")
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        flags += ["--window-size=1366,768", f"--user-data-dir={tmp_path}/profile"]
        call = ["chromium", *flags, "--dump-dom", page.as_uri()]
        dom = subprocess.run(call, capture_output=True, text=True, timeout=120, check=True).stdout
        seen = json.loads(html.unescape(re.search('data-probe="(.*?)"', dom)[1]))
        assert (seen["broken"], seen["too_wide"]) == (0, False)
        assert 0 < seen["legend_gap"] < 40
        assert seen["verdict_bottom"] < 600
        return seen

    return look


@pytest.fixture(scope="session")
def words():
    """A page's text, without its pictures, tags and line breaks."""

    def of(path):
        text = re.sub(r"<(style|script)>.*?</\1>|<.*?>", " ", path.read_text("utf-8"), flags=re.S)
        return " ".join(html.unescape(text).split())

    return of
