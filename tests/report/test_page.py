"""The page, in Chromium."""

import pytest

from tests.support.zoos import opened
from zooport.report import write_report
from zooport.results import ModelResult, RunResult
from zooport_codecs.storage import Location
from zooport_codecs.store import layout, records

pytestmark = pytest.mark.slow
NAMES = "#rows .opener"


def model(name, status="converted", format="onnx", **facts):
    return ModelResult(name, format, status, **facts)


def failure(name, cause, known=False, kind="other"):
    return model(name, "failed", error=f"{name}: {cause}", known_failure=known, error_kind=kind)


NIGHT = [
    model(
        "net10.onnx",
        nodes_before=100,
        nodes_after=9,
        bytes_before=4_000_000,
        bytes_after=1_000_000,
        rules={"fold": 3, "dead_code": 5},
        verification="passed",
        max_error=2.5e-6,
        seconds={"decode": 1.0, "verify": 4.0},
    ),
    model(
        "net9.tflite",
        format="tflite",
        nodes_before=200,
        nodes_after=100,
        rules={"fold": 4},
        dropped_rules={"fuse_gelu": "changed the outputs"},
        verification="skipped",
        verification_reason="no runtime",
        seconds={"decode": 1.0},
    ),
    model("same.onnx", "unchanged", nodes_before=50, nodes_after=20, max_error=float("nan")),
    failure("old.onnx", "the file w.data is missing", known=True, kind="missing_file"),
    failure("slow.onnx", "its process took more than 5 s", kind="timeout"),
]


@pytest.fixture
def show(browser, store, tmp_path):
    """Opens the page about a run of these models, and afterwards expects a clean console."""
    layout.create(Location.of(store).open())
    page = tmp_path / "page.html"

    def show(models, before=None, screen=None, **facts):
        for day, listed in ((1, before), (2, models)):
            if listed is not None:
                run = RunResult(f"{day}-convert-0", "convert", f"2026-01-0{day}T02:00:00Z", "store")
                vars(run).update(facts, models=listed)
                records.write_run(opened(store).folder, run.to_json())
        write_report(opened(store), str(page))
        browser.open(page.as_uri(), **(screen or {}))
        return browser

    yield show
    assert browser.problems == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [page.as_uri()]


def test_failures_come_first(show):
    page = show(NIGHT, before=[model("slow.onnx")], left_source=["gone.onnx"])
    assert page.texts("h1") == ["2 of 5 models failed"]
    assert page.texts("h2")[0] == "Failures"
    assert page.texts("#new-failures li b") == ["slow.onnx"]
    assert page.texts("#new-failures dd") == [
        "its process took more than 5 s",
        "Allow it more time with --timeout.",
    ]
    assert page.texts("#known-failures li b") == ["old.onnx"]
    assert page.texts("#change-list li")[1] == "now failsslow.onnxwas fine"
    assert page.texts("#dropped li") == ["droppednet9.tflitefuse_gelu changed the outputs"]
    assert page.texts("#departed li") == ["gone.onnx"]
    assert page.js("stopped.hidden")


@pytest.mark.parametrize("models", [[], NIGHT[:1]])
def test_a_run_that_stopped_early_says_so(show, models):
    page = show(models, error="the disk is full")
    assert page.texts("h1") == ["The run stopped early"]
    assert page.js("stopped.innerText").startswith("the disk is full")
    assert page.texts("#failures") == []


def test_charts(show):
    page = show(NIGHT)
    assert page.texts("#nodes li") == ["tflite200 → 100", "onnx100 → 9"]
    widths = page.js("[...document.querySelectorAll('#nodes .bar')].map((b) => b.offsetWidth)")
    assert [w / widths[0] for w in widths] == pytest.approx([1, 0.5, 0.5, 0.045], abs=0.005)
    assert page.texts("#bytes li") == ["onnx4.0 MB → 1.0 MB"]
    assert page.texts("#time li") == ["verify4.0 s", "decode2.0 s"]
    assert page.texts("#rules li") == ["fold7", "dead_code5"]
    assert page.texts("#outcomes li") == ["passed1", "skipped: no runtime1"]
    page.fill("#scope", "all 3, with the unchanged")
    page.fill("#grouping", "name")
    assert page.texts("#nodes .label") == ["net9.tflite", "net10.onnx", "same.onnx"]
    assert page.texts("#errors li") == ["same.onnxnan", "net10.onnx2.5e-6"]


def test_sorting(show):
    page = show(NIGHT)
    assert page.texts(NAMES)[:2] == ["slow.onnx", "old.onnx"]
    page.click("thead button", "Nodes")
    assert page.texts(NAMES)[:3] == ["net9.tflite", "same.onnx", "net10.onnx"]  # 100, 20, 9
    page.click("thead button", "Nodes")
    assert page.texts(NAMES)[2:] == ["net10.onnx", "same.onnx", "net9.tflite"]
    assert page.texts("[aria-sort=ascending]") == ["Nodes"]
    page.click("thead button", "Model")
    assert page.texts(NAMES)[:2] == ["net9.tflite", "net10.onnx"]


def test_filtering(show):
    page = show(NIGHT)
    page.fill("#search", "FOLD")
    assert page.texts(NAMES) == ["net10.onnx", "net9.tflite"]
    page.fill("#format", "tflite")
    assert page.texts(NAMES) == ["net9.tflite"]
    page.fill("#verification", "passed")
    assert (page.texts(NAMES), page.texts("#range")) == ([], ["No model matches"])
    for field in ("#search", "#format", "#verification"):
        page.fill(field, "")
    page.fill("#status", "known failure")
    assert page.texts(NAMES) == ["old.onnx"]


QUANTIZATION = {
    "type": "int8",
    "budget": 0.1,
    "error": 0.02,
    "precisions": {"int8": 3, "float": 1},
    "outputs": {"y": {"rel_l2": 0.02, "centred_rel_l2": 0.15, "top1_agreement": 0.0}},
    "layers": {"head": {"precision": "int8", "error": 0.004}},
    "milliseconds": {"source": 12.5, "result": 5.25},
}


def test_quantised_nets_have_a_section_even_within_bundles(show):
    nets = {
        "b.onnx": {"format": "onnx", "quantization": QUANTIZATION | {"error": 0.05}},
        "c.tflite": {"format": "tflite", "source_format": "onnx", "quantization": {}},
    }
    page = show(
        [
            model("a.onnx", quantization=QUANTIZATION, max_error=0.02),
            model("repo", format="bundle", members=3, nets=nets, max_error=0.05),
        ]
    )
    assert page.texts("#quantized b") == ["repo/b.onnx", "a.onnx"]
    assert page.texts("#quantized .quantized > div")[0] == "error 5.0e-2 of 0.1 allowed"
    assert page.texts("#errors li") == []
    formats = page.texts("#rows td:nth-child(3)")
    assert formats == ["onnx, int8", "bundle of 3, onnx → tflite, int8"]


def test_an_opened_row_gives_the_figures_of_quantisation(show):
    page = show([model("a.onnx", quantization=QUANTIZATION)])
    page.click(NAMES, "a.onnx")
    assert page.texts(".opened dd") == [
        "int8 within 0.1: int8 ×3, float ×1",  # noqa: RUF001
        "relative L2 2.0e-2, centred 1.5e-1, top-1 agreement 0%",
        "head (int8, 4.0e-3)",
        "12.5 ms → 5.25 ms",
    ]


def test_the_keyboard_sorts_and_opens_rows(show):
    page = show(NIGHT)
    page.js("verification.focus()")
    for key in ("Tab", "Tab", "Enter", *["Tab"] * len(page.texts("thead th")), "Enter"):
        page.press(key)
    assert page.texts("[aria-expanded=true]") == ["net9.tflite"]
    assert "fold ×4" in page.texts(".opened dd")  # noqa: RUF001
    page.press("Enter")
    assert page.texts(".opened") == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("</script><script>window.ran = 1</script><!--", None),
        ('"><img src=x onerror="window.ran = 1"> `code` $data ${script} &amp;', None),
        ("__proto__", None),
        ("a\x1b[31m\u202e\u2028\udcff\0模型", r"a\x1b[31m\u202e\u2028\udcff\x00模型"),
    ],
)
def test_text_from_models_stays_text(show, text, shown):
    shown = shown or text
    facts = {"rules": {text: 1}, "dropped_rules": {text: text}, "seconds": {text: 1.0}}
    models = [model(text, format=text, warnings=[text], steps=[text], **facts), failure("b", text)]
    page = show(models, before=[], source=text, left_source=[text], warnings=[text], error=text)
    page.click(NAMES, shown)
    for place in (NAMES, "#failures dd", "#changes b", "#departed li", "#messages span", "option"):
        assert shown in page.texts(place)
    assert page.texts("#rules .label") == page.texts("#time .label") == [shown]
    assert page.js("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_the_policy_allows_no_other_script(show):
    page = show(NIGHT)
    inject = "try { document.body.innerHTML = '<b>' } catch (error) { error.name }"
    assert page.js(inject) == "TypeError"
    assert page.js("fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"
    assert page.problems
    show(NIGHT)


def test_ten_thousand_models(show):
    models = [
        model(f"m{n}", nodes_before=2 * n, nodes_after=n) if n % 2 else failure(f"m{n}", "broken")
        for n in range(10_000)
    ]
    page = show(models, before=[])
    assert page.texts("h1") == ["5,000 of 10,000 models failed"]
    assert page.js("document.querySelectorAll('*').length") < 2000
    page.click("thead button", "Nodes")
    page.click("#next")
    assert page.texts(NAMES)[0] == "m9899"
    assert page.texts("#range") == ["51–100 of 10,000"]  # noqa: RUF001
    page.fill("#search", "m777 broken")
    assert page.texts(NAMES) == ["m7770", "m7772", "m7774", "m7776", "m7778"]
    page.click("#new-failures .more")
    assert len(page.texts("#new-failures li")) == 208


def test_a_narrow_dark_screen(show):
    models = [*NIGHT, failure("n" * 300, "c" * 300), model("w" * 300, nodes_before=1)]
    page = show(models, before=[], screen={"width": 360, "scheme": "dark"})
    page.fill("#grouping", "name")
    assert page.js("document.documentElement.scrollWidth") <= 360
    assert page.js("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 26)"


def test_variants_translations_bundles_and_other_files_are_shown(show):
    models = [
        model(
            "phone/a.tflite", format="tflite", source_format="onnx", variant="phone", nodes_after=3
        ),
        model("server/repo", format="bundle", members=7, variant="server", nodes_after=9),
    ]
    others = {"old.pt": "it is not a zip"}
    page = show(models, variants=["phone", "server"], passed_over_files=others)
    assert [text.strip() for text in page.texts("#rows td:nth-child(3)")] == [
        "onnx → tflite",
        "bundle of 7",
    ]
    assert page.texts("#variant option") == ["any", "phone", "server"]
    assert sorted(page.texts("#nodes .label")) == ["phone", "server"]
    assert page.texts("#passed-over b") == ["old.pt"]


def test_plain_files_do_not_count_as_rewritten(show):
    page = show([model("labels.txt", format="file")])
    assert "nothing was rewritten" in page.texts("#totals dd")
