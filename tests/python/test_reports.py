"""Report passes, pictures and pages."""

import html
import json
import re
import shutil
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import onnx
import pytest
from onnx import TensorProto, helper

HEAD = '<ir_version: 8, opset_import: ["": 17]> g'
NAMES = [
    'say "hi"',
    r"back\slash \N \G \n",
    "</script><script>console.error(1)</script>",
    "<!-- &lt; &amp; &#65; ]]> {0}",
    "../../up",
    "卷积层/权重",
    "long/" * 30 + "end",
    "bad@@byte",
]
# The last name, once "@@" has been made invalid UTF-8.
SHOWN = [*NAMES[:-1], "bad\ufffd\ufffdbyte"]
RULE = {
    "name": "../mine",
    "match": "(x) => (y) { a = Abs(x) y = Neg(a) }",
    "replace": "(x) => (y) { y = Sign(x) }",
}


def analyse(tenon, name, model, *flags):
    (tenon.folder / "m.onnxtxt").write_text(HEAD + model)
    pipeline = {"passes": [], "edits": [{"append_analysis": name}]}
    (tenon.folder / "p.json").write_text(json.dumps(pipeline))
    text = tenon("opt", "m.onnxtxt", "-o", "o.onnx", "--pipeline", "p.json", *flags).stdout
    return [" ".join(line.split()) for line in text.split("\n\n")[0].splitlines()]


def test_op_stats_keep_sizes_symbolic(tenon):
    model = "(float[n,2] x) => (y) <float[2,3] w = {1,2,3,4,5,6}> { m = MatMul(x, w) y = Relu(m) }"
    assert analyse(tenon, "op_stats_pass", model.replace("(y)", "(float[n,3] y)")) == [
        "operator nodes FLOPs bytes moved",
        "MatMul 1 12*n 20*n + 24",
        "Relu 1 3*n 24*n",
        "total 2 15*n 44*n + 24",
        "weights: 24 B",
    ]


def test_the_memory_plan(tenon):
    # At the Concat, `a` is live through its view `f`, with `b` and `c`.
    model = """(float[n,16] x) => (float[n,32] y) {
      a = Abs(x) f = Flatten(a) b = Neg(x) c = Concat<axis = 1>(f, b) d = Exp(c) y = Neg(d) }"""
    assert analyse(tenon, "memory_plan_pass", model) == [
        "The memory plan depends on n: give --dim n=N, or --shape."
    ]
    assert analyse(tenon, "memory_plan_pass", model, "--dim", "n=2") == [
        "arena: 512 B for 4 intermediate tensors, which would take 768 B without reuse",
        "peak: 512 B live at Concat 'c'; the largest are",
        "256 B float32[2, 32] c",
        "128 B float32[2, 16] a",
        "128 B float32[2, 16] b",
    ]


@pytest.fixture
def named(tenon):
    """Writes a chain of Abs, Neg pairs with awkward names, and a rule that fuses each pair."""
    values = ["x", *(f"v{i}" for i in range(1, len(NAMES))), "y"]
    nodes = [
        helper.make_node(["Abs", "Neg"][i % 2], [values[i]], [values[i + 1]], name)
        for i, name in enumerate(NAMES)
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["<n>"]) for name in "xy")
    model = helper.make_model(helper.make_graph(nodes, "g", [x], [y]))
    (tenon.folder / "m.onnx").write_bytes(model.SerializeToString().replace(b"@@", b"\xff\xfe"))
    (tenon.folder / "p.json").write_text(json.dumps({"rules": [RULE], "passes": [RULE["name"]]}))
    return tenon


def test_names_are_legible_in_svg(named):
    named("viz", "m.onnx", "-o", "g.svg")
    tree = ElementTree.parse(named.folder / "g.svg")
    text = "".join(e.text for e in tree.iter("{http://www.w3.org/2000/svg}text"))
    for name in SHOWN:
        assert name in text


def test_names_are_legible_in_json_and_text(named):
    remarks = named.json("explain", "m.onnx", "--pipeline", "p.json")["remarks"]
    assert [remark["node"] for remark in remarks] == SHOWN[1::2]
    story = named("explain", "m.onnx", "--pipeline", "p.json", "--node", NAMES[-2]).stdout
    assert f"Sign '{SHOWN[-1]}'" in story


def test_a_dump_stays_in_its_folder_and_shows_what_changed(named):
    named("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", "--debug", "deep/dumps")
    (dump,) = named.folder.rglob("*.dot")
    assert dump.parent == named.folder / "deep/dumps"
    assert dump.read_text().count("#ffe9a8") == 4
    assert "was 卷积层/权重" in dump.read_text()


def test_the_index_of_dumps_shows_only_the_passes_that_changed_something(named):
    named("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", "--debug", "d")
    page = (named.folder / "d/index.html").read_text()
    (link,) = re.findall(r'href="([^#"]+)"', page)
    assert (named.folder / "d" / unquote(link)).exists()
    assert "Operators: -4 Abs, -4 Neg, +4 Sign." in page and page.count("<svg") == 2
    assert page.count("<script") == 1

    (named.folder / "m.onnxtxt").write_text(
        HEAD + "(float[2] x) => (float[2] y) { a = Identity(x) y = Abs(a) }"
    )
    passes = "fc_fuse_pass,identity_op_clean_pass,conv_bn_fuse_pass"
    named("opt", "m.onnxtxt", "-o", "o.onnx", "--passes", passes, "--debug", "d")
    page = (named.folder / "d/index.html").read_text()
    assert re.findall(r"<section.*?<h2>(.*?) <", page) == ["1 identity_op_clean_pass"]
    assert 'href="1_ir_identity_op_clean_pass.dot"' in page


def test_old_dumps_go_and_the_users_files_stay(named):
    job = ["opt", "m.onnx", "-o", "o.onnx", "--debug", "d", "--passes"]
    named(*job, "fc_fuse_pass,pad_fuse_pass,conv_bn_fuse_pass")
    folder = named.folder / "d"
    shutil.copy(folder / "0_ir_fc_fuse_pass.dot", folder / "0_ir_copy.dot")
    edited = folder / "1_ir_pad_fuse_pass.dot"
    edited.write_text(edited.read_text().replace("digraph", "strict digraph"))
    (folder / "index.html").write_text("mine")
    for _ in range(2):
        assert "index2.html" in named(*job, "pad_fuse_pass").stderr
    kept = {"0_ir_copy.dot", edited.name, "index.html"}
    assert {f.name for f in folder.iterdir()} == {"0_ir_pad_fuse_pass.dot", "index2.html", *kept}
    assert (folder / "index.html").read_text() == "mine"


def test_the_report_groups_equal_changes_and_loads_nothing(named):
    named("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", "--report", "r.html")
    page = (named.folder / "r.html").read_text()
    assert "Abs, Neg → Sign <small>4 places" in page
    assert (page.count("<svg"), page.count("<script"), page.count("<!--")) == (2, 1, 0)
    assert not re.search(r'\b(src|href)="[^#]', page)
    for name in SHOWN:
        assert name in html.unescape(page)


def test_the_report_says_what_it_does_not_draw(tenon):
    ops = ["Abs", "Neg", "Exp", "Sin", "Cos", "Tan", "Erf", "Relu"]
    body = " ".join(f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops))
    model = onnx.parser.parse_model(f"{HEAD} (float[1] v0) => (float[1] v8) {{ {body} }}")
    onnx.save(model, tenon.folder / "m.onnx")
    rules = [{**RULE, "match": f"(x) => (y) {{ y = {op}(x) }}"} for op in ops]
    (tenon.folder / "p.json").write_text(json.dumps({"rules": rules, "passes": [RULE["name"]]}))
    tenon("run", "m.onnx", "--const", "v0=1", "--pipeline", "p.json", "--report", "r.html")
    page = (tenon.folder / "r.html").read_text()
    assert (page.count("<svg"), page.count("not drawn")) == (12, 2)


# Uses the page as a person would, and logs what it sees.
DRIVER = """<script>{
const svg = document.querySelector("svg"), box = document.getElementById("search");
const view = () => ({x: svg.viewBox.baseVal.x, width: svg.viewBox.baseVal.width});
const find = (text) => {
  box.value = text;
  box.dispatchEvent(new Event("input"));
  return [document.querySelectorAll(".hit").length, document.getElementById("found").textContent,
          document.querySelectorAll("section:not([hidden])").length];
};
const seen = {searches: [find("<" + "/SCRIPT>"), find('say "hi"'), find("no such node"), find("")]};
const start = view();
svg.parentNode.querySelector("button").click();
seen.button = start.width / view().width;
const turn = {deltaY: -400, ctrlKey: true, clientX: 500, clientY: 300};
svg.dispatchEvent(new WheelEvent("wheel", turn));
seen.wheel = start.width / view().width / seen.button;
const before = view();
svg.dispatchEvent(new PointerEvent("pointerdown", {clientX: 500, clientY: 300, buttons: 1}));
svg.dispatchEvent(new PointerEvent("pointermove", {clientX: 550, clientY: 300, buttons: 1}));
seen.dragged = (before.x - view().x) * svg.getScreenCTM().a;
console.log("seen " + JSON.stringify(seen));
}</script>"""


def browse(page):
    """What DRIVER sees in headless Chromium, which must log nothing else."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on the PATH")
    page.write_text(page.read_text().replace("</body>", DRIVER + "</body>"))
    log = subprocess.run(
        [
            *(chromium, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent}/profile"),
            *("--window-size=1400,900", "--enable-logging=stderr", "--dump-dom", page.as_uri()),
        ],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stderr
    (message,) = [line for line in log.splitlines() if ":CONSOLE" in line]
    seen = json.loads(re.search(r'"seen (.*)", source', message)[1])
    assert [seen["button"], seen["wheel"], seen["dragged"]] == pytest.approx([1.5, 2.718, 50], 0.01)
    return seen["searches"]


def test_the_report_in_a_browser(named):
    named("opt", "m.onnx", "-o", "o.onnx", "--pipeline", "p.json", "--report", "r.html")
    # The third node reads the first change, which alone is drawn.
    assert browse(named.folder / "r.html") == [
        [1, "1 of 1", 1],
        [2, "1 of 1", 1],
        [0, "nothing found", 0],
        [0, "", 2],
    ]


def test_the_graph_page_in_a_browser(named):
    named("viz", "m.onnx", "-o", "g.html")
    assert browse(named.folder / "g.html") == [
        [1, "1 of 1", 0],
        [1, "1 of 1", 0],
        [0, "nothing found", 0],
        [0, "", 0],
    ]
