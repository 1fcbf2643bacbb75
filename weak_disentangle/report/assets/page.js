"use strict";
// Names reach the page through textContent alone, so they stay text.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function sortable(table) {
  const headings = all("thead th", table);
  const collator = new Intl.Collator("en", { numeric: true });
  const key = ({ dataset, textContent }) => ("key" in dataset ? Number(dataset.key) : textContent);
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const rows = all("tbody tr", table).map((row) => [key(row.cells[column]), row]);
    rows.sort(([a], [b]) => {
      if (a === "" || b === "") return (a === "") - (b === ""); // No value goes last, either way.
      const numbers = typeof a === "number" && typeof b === "number";
      return sign * (numbers ? a - b : collator.compare(a, b));
    });
    table.tBodies[0].replaceChildren(...rows.map(([, row]) => row));
  }));
}

// The sprite has a column for each stop, and a row for each draw of the other latents.
function slider(box) {
  const [sprite, canvas, input, output] = ["img", "canvas", "input", "output"]
    .map((name) => box.querySelector(name));
  function draw() {
    const rows = 3, width = sprite.naturalWidth / data.stops.length;
    const height = sprite.naturalHeight / rows, gap = Math.ceil(width / 32);
    canvas.width = rows * (width + gap) - gap;
    canvas.height = height;
    for (let row = 0; row < rows; row++) {
      canvas.getContext("2d").drawImage(
        sprite, input.value * width, row * height, width, height,
        row * (width + gap), 0, width, height);
    }
    output.textContent = `z = ${data.stops[input.value].toFixed(2)}`;
    input.setAttribute("aria-valuetext", output.textContent);
  }
  input.addEventListener("input", draw);
  if (sprite.complete) draw();
  else sprite.addEventListener("load", draw);
}

function html(parent, name, text = "") {
  return parent.appendChild(Object.assign(document.createElement(name), { textContent: text }));
}

function svg(parent, name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// Round numbers that span low to high.
function ticks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 2.5, 5, 10].find((multiple) => multiple * unit >= rough * 0.999);
  const first = Math.floor(low / step), last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, i) => +((first + i) * step).toPrecision(6));
}

function chart(parent, title, lines) {
  const box = html(parent, "div");
  html(box, "h3", title);
  const plot = svg(box, "svg", { viewBox: "0 0 280 150", role: "img", "aria-label": title });
  const scores = lines[0].score ? [0, 1] : [];
  const values = [...scores, ...lines.flatMap((line) => line.values)];
  // A score a little below 0 is noise, and deserves no tick of its own.
  const low = Math.min(...values), floor = scores.length && low > -0.1 ? 0 : low;
  const ys = ticks(floor, Math.max(...values));
  const end = Math.max(1, ...lines.flatMap((line) => line.steps));
  const x = (step) => 46 + (218 * step) / end;
  const y = (value) => 126 - (118 * (value - ys[0])) / (ys.at(-1) - ys[0]);
  const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  for (const tick of ys) {
    svg(plot, "line", { x1: x(0), x2: x(end), y1: y(tick), y2: y(tick) });
    svg(plot, "text", { x: 40, y: y(tick) + 4, "text-anchor": "end" }, brief.format(tick));
  }
  for (const tick of ticks(0, end).filter((step) => step <= end && Number.isInteger(step))) {
    svg(plot, "text", { x: x(tick), y: 145, "text-anchor": "middle" }, brief.format(tick));
  }
  for (const { kind, score, steps, values } of lines) {
    const group = svg(plot, "g", { class: score ? kind : "loss" });
    const points = steps.map((step, i) => [x(step), y(values[i])]);
    svg(group, "polyline", { points: points.join(" ") });
    if (points.length < 25) points.forEach(([cx, cy]) => svg(group, "circle", { cx, cy, r: 2 }));
    if (score) html(box, "span", `${kind === "consistency" ? "—" : "╌"} ${kind}`).className = kind;
  }
}

function showCurves(member) {
  const parent = document.querySelector(".charts"), charts = new Map();
  const kept = Object.hasOwn(data.curves.members, member);
  for (const [name, when, values] of kept ? data.curves.members[member] : []) {
    const [kind, ...rest] = data.curves.names[name].split("/"), steps = data.curves.steps[when];
    const score = kind === "consistency" || kind === "restrictiveness";
    const title = rest.join("/") + (score ? "" : ` ${kind}`);
    charts.set(title, [...(charts.get(title) ?? []), { kind, score, steps, values }]);
  }
  parent.replaceChildren();
  charts.forEach((lines, title) => chart(parent, title, lines));
  if (!kept) html(parent, "p", "The page has no room for this member's curves. Use --member.");
  else if (!charts.size) html(parent, "p", "This member has no curves yet.");
}

const members = document.querySelector("#members table");
const menu = document.querySelector("#training select");
if (members) sortable(members);
all(".slider").forEach(slider);
if (menu) { // A member that was fitted at once has no training to show.
  menu.addEventListener("change", () => showCurves(menu.value));
  members.addEventListener("click", ({ target }) => {
    if (target.matches("a")) showCurves((menu.value = target.textContent));
  });
  showCurves(menu.value);
}
if (matchMedia("(prefers-reduced-motion: reduce)").matches) {
  document.getElementById("animation")?.removeAttribute("open");
}
