import base64
import json
import os
import re
import shutil
import subprocess
from html import escape, unescape

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import rayabc
from rayabc.cli.app import app
from rayabc.report.digest import digest
from tests.plot import support
from tests.plot.support import DOLLARS, HIDDEN, MARKUP, NAMES


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def report_of(result, folder):
    rayabc.save(result, folder / "result.nc")
    outcome = command("report", folder / "result.nc", "--out", folder / "report.html")
    assert outcome.exit_code == 0
    return (folder / "report.html").read_text(), outcome.stderr


def figure_texts(html):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', html)
    return [" ".join(support.svg_texts(base64.b64decode(image))) for image in images]


def visible(html):
    return unescape(re.sub(r"<[^>]*>", " ", html))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    results = {
        "sweep": support.sweep(failing=True),
        "chains": support.mcmc(),
        "<i>choice": support.comparison(),
        "table": rayabc.simulate(support.MODEL, 100, seed=1),
    }
    for name, result in results.items():
        rayabc.save(result, folder / f"{name}.nc")
    xr.Dataset({"rain": 1}).to_netcdf(folder / "weather.nc")
    outcome = command("report", folder, folder / "table.nc", "--out", folder / "new" / "all.html")
    assert (outcome.exit_code, outcome.stdout) == (0, "")
    assert "weather.nc is not a rayabc result" in outcome.stderr
    return folder / "new" / "all.html"


def test_a_folder_gives_a_section_for_each_result(page):
    html = page.read_text()
    assert re.findall("<h2>(.*)</h2>", html) == ["&lt;i&gt;choice", "chains", "sweep", "table"]
    assert len(figure_texts(html)) == 2 + 3 + 3 + 1
    assert "Not drawn" not in html
    for fact in ("seed 12345", "12 of 36 cells failed", "R-hat", "n_iterations", "are rough"):
        assert fact in visible(html)
    assert f"numpy {np.__version__}" in html
    assert "<td>1.51</td>" in html


def test_the_page_needs_nothing_else_and_names_no_folder(page):
    html = page.read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', html))
    assert "private-folder" not in html


def test_names_stay_text(page):
    html = page.read_text()
    assert not re.search("<(script|b|i|img src=x)>", html)
    for text in (*NAMES, "<script>document.title = 'run'</script>", "<img src=x> went wrong"):
        assert text in visible(html)
    probabilities, _, marginals, *_ = figure_texts(html)
    assert all(name in probabilities for name in NAMES)
    assert DOLLARS in marginals


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_every_figure_and_runs_nothing(page, tmp_path):
    # The page forbids scripts, so an outer page frames it and looks inside.
    (tmp_path / "probe.html").write_text(f"""<meta charset="utf-8">
        <iframe width="420" srcdoc="{escape(page.read_text())}"></iframe><pre></pre>
        <script>onload = () => {{
            const inner = frames[0].document;
            document.querySelector("pre").textContent = JSON.stringify({{
                title: inner.title,
                text: inner.body.innerText,
                widths: [...inner.images].map(image => image.naturalWidth),
                overflow: inner.documentElement.scrollWidth - inner.documentElement.clientWidth,
                collapse: frames[0].getComputedStyle(inner.querySelector("table")).borderCollapse,
            }});
        }}</script>""")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [shutil.which("chromium"), *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(words, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = json.loads(unescape(re.findall("<pre>(.*)</pre>", dom)[-1]))
    assert seen["title"] == "4 results · rayabc"
    assert len(seen["widths"]) == 9
    assert min(seen["widths"]) > 300
    assert (seen["overflow"], seen["collapse"]) == (0, "collapse")
    assert MARKUP in seen["text"]


def test_a_wrong_figure_is_explained_and_the_rest_are_drawn(tmp_path):
    figures = [{"kind": "arms", "y": "absent", "title": "First"}, {"kind": "arms", "y": HIDDEN}]
    html, warned = report_of(support.sweep().assign_attrs(figures=json.dumps(figures)), tmp_path)
    assert "'First' is not drawn" in warned
    assert "a variable 'absent'" in visible(html)
    assert len(figure_texts(html)) == 1


def test_a_sweep_whose_cells_all_failed_still_gets_a_page(tmp_path):
    html, _ = report_of(support.sweep(failing=True).isel(arm=[6]), tmp_path)
    assert "4 of 4 cells failed" in html


def test_one_arm_of_one_replicate_gets_a_page(tmp_path):
    html, _ = report_of(support.sweep().isel(arm=0, replicate=0, parameter=0), tmp_path)
    assert "One replicate" in html
    assert len(figure_texts(html)) == 3


def test_a_large_sweep_gives_a_small_page_that_says_what_it_leaves_out(tmp_path):
    @rayabc.experiment(
        arms={"a": range(12), "b": range(8), "c": range(8)},
        figures=[{"kind": "arms", "y": "total"}],
    )
    def large(cell, a, b, c):
        return {"total": a + b + c}

    html, _ = report_of(rayabc.run(large, seed=1), tmp_path)
    assert len(html) < 400_000
    assert "The whole table has 768 rows" in html
    assert "one point for each arm" in figure_texts(html)[0]


def test_a_panel_for_each_arm_stops_at_a_limit():
    results = xr.Dataset({"y": (("arm", "replicate", "time"), np.zeros((100, 1, 3)))})
    shown, note = rayabc.plot.kinds.within_reach(results, {"kind": "series", "y": "y"}, 5)
    assert (shown.sizes["arm"], note) == (10, "Only the first 10 of 100 arms are shown.")


def test_an_adjusted_posterior_says_so():
    posterior = rayabc.nearest(rayabc.simulate(support.MODEL, 500, seed=1), [1, 1], rate=0.5)
    assert digest(posterior).notes == []
    assert "loclinear" in digest(rayabc.adjust(posterior, "loclinear")).notes[0]


def test_any_stored_dataset_has_a_digest():
    predicted = rayabc.predict(support.MODEL, support.smc().assign_coords(parameter=["a", "b"]), 9)
    (table,) = digest(predicted).tables
    assert table.frame.loc["data", "dimensions"] == "draw: 9, data_dim_0: 2"


def test_show_prints_a_comparison_with_its_confusion_matrix(page):
    printed = command("show", page.parent.parent / "<i>choice.nc").stdout
    assert "standard error" in printed
    assert f"{support.comparison().confusion[0, 0].item():.4g}" in printed.split("true model")[1]


@pytest.mark.parametrize(
    ("path", "out", "message"),
    [
        ("absent.nc", "old.html", "There is no file or folder"),
        ("empty", "old.html", "There is no rayabc result"),
        ("old.html", "new.html", "Cannot read"),
        ("kept.nc", "kept.nc", "is not an .html file"),
        ("kept.nc", "empty", "is not an .html file"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(tmp_path, path, out, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "old.html").write_text("an earlier report")
    rayabc.save(support.comparison(), tmp_path / "kept.nc")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    outcome = command("report", tmp_path / path, "--out", tmp_path / out)
    assert outcome.exit_code == 1
    assert message in outcome.stderr
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
