#include "viz/page.h"

#include <llvm/ADT/StringExtras.h>

#include "support/make_error.h"
#include "viz/dot.h"
#include "viz/render.h"

namespace tenon {
namespace {

constexpr std::string_view kStyle = R"css(
* { box-sizing: border-box; }
[hidden] { display: none !important; }
html { scroll-padding-top: 60px; }
body { margin: 0; font: 14px/1.45 system-ui, Helvetica, sans-serif; color: #1d2630; background: #f5f7fa; }
header { position: sticky; top: 0; z-index: 2; display: flex; gap: 12px; align-items: center; height: 48px; padding: 0 20px; background: #1d2630; color: #fff; }
h1 { flex: 1; margin: 0; font-size: 15px; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
#search { width: 300px; padding: 6px 10px; border: 0; border-radius: 5px; font: inherit; }
#found { color: #b9c4d0; }
main { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 20px; align-items: start; padding: 0 20px 40px; }
nav { position: sticky; top: 48px; max-height: calc(100vh - 48px); overflow: auto; font-size: 13px; }
@media (max-width: 1000px) { main { display: block; } nav { position: static; max-height: none; } }
h2 { margin: 22px 0 2px; font-size: 16px; }
h3 { margin: 0 0 6px; font-size: 14px; }
p { margin: 2px 0 8px; }
a { color: #1f5f9f; text-decoration: none; }
small, th, summary, .note { color: #66707c; font-weight: normal; }
summary { cursor: pointer; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: 2px 6px; text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
tr + tr { border-top: 1px solid #e1e6ec; }
.item { margin: 8px 0; padding: 10px 12px; background: #fff; border: 1px solid #dde3ea; border-radius: 7px; overflow-wrap: anywhere; }
.item ul { margin: 4px 0; font-size: 12px; white-space: pre-wrap; }
nav ul { margin: 4px 0; padding: 0; list-style: none; }
pre { display: grid; margin: 6px 0 0; overflow-x: auto; font-size: 12px; }
ins { background: #e1f5e4; text-decoration: none; }
del { background: #fbe4e4; text-decoration: none; }
.pair { display: flex; gap: 10px; margin-bottom: 6px; }
figure { position: relative; flex: 1; min-width: 0; margin: 0; border: 1px solid #e8ecf1; border-radius: 5px; background: #fff; }
figcaption { position: absolute; left: 8px; top: 4px; color: #66707c; font-size: 12px; }
figure svg { display: block; width: 100%; height: 100%; cursor: grab; user-select: none; }
body > figure { height: calc(100vh - 48px); border: 0; }
body > figure svg { touch-action: none; }
.tools { position: absolute; right: 4px; top: 4px; }
.tools button { min-width: 24px; margin-left: 2px; border: 1px solid #dde3ea; border-radius: 4px; background: #fff; color: #44505c; cursor: pointer; }
.hit > path, .hit > polygon { stroke: #d6246e; stroke-width: 3; }
)css";

constexpr std::string_view kScript = R"js(
"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const whole = document.querySelector("body > figure > svg");

// The point of the drawing that lies at (x, y) on the screen.
const pointAt = (svg, x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const show = (svg, ...box) => svg.setAttribute("viewBox", box.join(" "));
const centreOf = (element) => {
  const r = element.getBoundingClientRect();
  return [r.x + r.width / 2, r.y + r.height / 2];
};

function zoom(svg, factor, [x, y] = centreOf(svg)) {
  const p = pointAt(svg, x, y), v = svg.viewBox.baseVal;
  show(svg, p.x - (p.x - v.x) / factor, p.y - (p.y - v.y) / factor, v.width / factor, v.height / factor);
}

// Shows a box at a size that can be read, `down` of the way from the top.
function focusOn(svg, box, down) {
  const p = pointAt(svg, ...centreOf(box)), r = svg.getBoundingClientRect(), scale = 0.75;
  show(svg, p.x - r.width * scale / 2, p.y - r.height * scale * down, r.width * scale, r.height * scale);
}

// The margins leave room for the caption and the buttons.
const sizeOf = (svg) => [svg.viewBox.baseVal.width + 16, svg.viewBox.baseVal.height + 40];
const MAX_SCALE = 1.2;

// The two sides of a change share its width, and so have one scale.
for (const pair of all(".pair")) {
  const svgs = all("svg", pair), sizes = svgs.map(sizeOf);
  const widths = sizes.map(([width]) => Math.max(width, 160));
  const scale = Math.min(MAX_SCALE, (pair.clientWidth - 14) / (widths[0] + widths[1]));
  svgs.forEach((svg, i) => { svg.parentNode.style.flexGrow = widths[i]; });
  pair.style.height = `${Math.min(640, Math.max(100, scale * Math.max(sizes[0][1], sizes[1][1])))}px`;
}

for (const svg of all("figure > svg")) {
  const [width, height] = sizeOf(svg);
  const fit = () => {
    const r = svg.getBoundingClientRect();
    const w = Math.max(width, r.width / MAX_SCALE), h = Math.max(height, r.height / MAX_SCALE);
    show(svg, (width - w) / 2 - 8, (height - h) / 2 - 32, w, h);
  };
  fit();
  const tools = Object.assign(document.createElement("div"), {className: "tools"});
  for (const [textContent, onclick] of [["+", () => zoom(svg, 1.5)], ["−", () => zoom(svg, 1 / 1.5)], ["fit", fit]])
    tools.append(Object.assign(document.createElement("button"), {textContent, onclick}));
  svg.after(tools);
  svg.addEventListener("wheel", (event) => {
    if (svg !== whole && !event.ctrlKey) return;
    event.preventDefault();
    zoom(svg, Math.exp(-event.deltaY / 400), [event.clientX, event.clientY]);
  }, {passive: false});
  let held = null;
  svg.addEventListener("pointerdown", (event) => { held = pointAt(svg, event.clientX, event.clientY); });
  svg.addEventListener("pointerleave", () => { held = null; });
  svg.addEventListener("pointermove", (event) => {
    if (!held || !event.buttons) return;
    const p = pointAt(svg, event.clientX, event.clientY), now = svg.viewBox.baseVal;
    show(svg, now.x + held.x - p.x, now.y + held.y - p.y, now.width, now.height);
  });
}

// A long name is drawn on several rows, so white space is ignored.
const squeeze = (text) => text.replace(/\s/g, "").toLowerCase();
const indexed = (selector) => all(selector).map((element) => [element, squeeze(element.textContent)]);
const boxes = indexed("g.node"), items = indexed(".item");
const search = document.getElementById("search"), found = document.getElementById("found");
let hits = [], current = 0;

function visit(index) {
  current = (index + hits.length) % hits.length;
  found.textContent = `${current + 1} of ${hits.length}`;
  if (whole) focusOn(whole, hits[current], 0.5);
  else hits[current].scrollIntoView();
}

search.addEventListener("input", () => {
  const query = squeeze(search.value);
  for (const [box, text] of boxes) {
    const scope = box.closest(".item")?.querySelector(".scope");
    const named = scope ? text.replaceAll("…/", () => squeeze(scope.textContent)) : text;
    box.classList.toggle("hit", query !== "" && named.includes(query));
  }
  for (const [item, text] of items) item.hidden = !text.includes(query);
  for (const section of all("section"))
    section.hidden = query !== "" && !section.querySelector(".item:not([hidden])");
  hits = query === "" ? [] : all(whole ? ".hit" : ".item:not([hidden])");
  found.textContent = query === "" ? "" : "nothing found";
  if (hits.length > 0) visit(0);
});
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && hits.length > 0) visit(current + (event.shiftKey ? -1 : 1));
});

if (whole && boxes.length > 0 && whole.getScreenCTM().a < 0.7) focusOn(whole, boxes[0][0], 0.1);
)js";

// Without the prologue, comments, titles and ids, which would repeat from drawing to drawing.
// Graphviz starts each element on a line of its own, and no label holds a line break.
std::string InlineSvg(llvm::StringRef file) {
  std::string svg;
  for (const llvm::StringRef line : llvm::split(file.substr(file.find("<svg")), '\n')) {
    if (line.starts_with("<!--") || line.starts_with("<title>")) continue;
    svg +=
        line.starts_with("<g id=\"") ? "<g" + line.substr(line.find(" class=")).str() : line.str();
    svg += '\n';
  }
  return svg;
}

}  // namespace

std::string HtmlFigure(const std::string& dot, std::string_view caption) {
  return Format("<figure>{}<figcaption>{}</figcaption></figure>", InlineSvg(Render(dot, "svg")),
                EscapeMarkup(caption));
}

std::string HtmlPage(std::string_view title, std::string_view body) {
  return Format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<header><h1>{0}</h1><span id="found"></span><input id="search" type="search" placeholder="Find a node; Enter for the next" aria-label="Find a node"></header>
{2}
<script>{3}</script>
</body>
</html>
)html",
                EscapeMarkup(title), kStyle, body, kScript);
}

std::string GraphPage(const std::string& dot, std::string_view title) {
  return HtmlPage(title, HtmlFigure(dot, "Drag to pan, scroll to zoom."));
}

}  // namespace tenon
