// The view of what has been learned: a card for each factor.

import { $, attempt, call, element, percent, preparation, request } from "./common.js";
import { thumbnail } from "./zoom.js";

const AT_FIRST = 24; // Images shown along a factor, until more are asked for.
const WAIT = 3000; // Milliseconds between looks while the images are being read.

let latest = [];
let timer;

/** A few words on a factor, from the last time that `learn` ran. */
export function hint(name) {
  const lesson = latest.find((factor) => factor.name === name)?.lesson;
  if (!lesson?.verdict.accuracy.value || lesson.understated) return "";
  const stop = lesson.advice.stop ? " You can stop: see Learned." : "";
  return `Accuracy ${percent(lesson.verdict.accuracy.value)}.${stop}`;
}

export async function learn() {
  const found = await call("api/learned");
  latest = found.factors;
  return found;
}

export async function showLearned() {
  $("#learned-status").textContent = "Testing the model on images that it has not seen…";
  await update();
}

async function update() {
  const before = JSON.stringify(latest);
  const { factors, features } = await learn();
  const reading = features.done < features.total;
  $("#learned-status").textContent = factors.length ? preparation(features) : "Add a factor first.";
  $("#codes").disabled = reading || !factors.some((factor) => factor.lesson);
  if (!timer || JSON.stringify(factors) !== before) $("#factors").replaceChildren(...factors.map(card));
  clearTimeout(timer);
  const again = () => ($("#learned-view").hidden ? (timer = null) : attempt(update));
  timer = reading && !features.fault ? setTimeout(again, WAIT) : null;
}

function card({ name, kind, count, lesson }) {
  const title = element("h2", {}, name);
  const answers = figure("Answers", count.toLocaleString("en"));
  if (!lesson) return element("article", {}, title, element("dl", {}, answers));
  const { verdict, understated, advice, strips } = lesson;
  title.append(" ", element("span", { class: "quiet" }, verdict.status));
  const lead = element("strong", {}, advice.stop ? "You can stop. " : "Keep going. ");
  const text = element("div", {}, title,
    element("dl", {}, answers,
      score(understated ? "Accuracy on hard pairs of unseen images" : "Accuracy on unseen images", verdict.accuracy),
      score("Repeats that agree", verdict.agreement)),
    element("p", { class: "advice" }, lead, advice.why),
    element("details", {},
      element("summary", {}, "More about these figures"),
      element("p", {}, verdict.headline),
      ...verdict.sentences.map((sentence) => element("p", {}, sentence))));
  return element("article", {},
    element("div", { class: "summary" }, text, trend(verdict.curve)),
    ...(kind === "rank" ? inOrder(strips[0]) : inGroups(strips)));
}

const figure = (term, ...value) =>
  element("div", {}, element("dt", {}, term), element("dd", {}, ...value));

function score(term, { value, low, high }) {
  const quiet = (text) => element("span", { class: "quiet" }, text);
  if (value === null) return figure(term, quiet("too few to say"));
  return figure(term, percent(value), " ", quiet(`${percent(low)} to ${percent(high)}`));
}

/** Accuracy against the number of answers, which doubles from one point to the next. */
function trend(curve) {
  if (!curve.length) return "";
  const x = (i) => 56 + (244 * i) / (curve.length - 1);
  const y = (value) => 116 - 180 * (Math.max(value, 0.42) - 0.42);
  const label = (left, top, anchor, text) =>
    element("svg:text", { x: left, y: top, "text-anchor": anchor }, text);
  const points = (key) => curve.map((point, i) => `${x(i)},${y(point[key])}`);
  const spoken = curve.map((point) => `${percent(point.value)} with ${point.judgements}`).join(", ");
  return element("svg:svg", { viewBox: "0 0 320 150", role: "img", "aria-label": `Accuracy by number of answers: ${spoken}` },
    element("svg:polygon", { points: [...points("low"), ...points("high").reverse()].join(" ") }),
    ...[0.5, 0.75, 1].flatMap((level) => [
      element("svg:line", { x1: 46, x2: 310, y1: y(level), y2: y(level) }),
      label(42, y(level) + 4, "end", level === 0.5 ? "chance" : percent(level)),
    ]),
    element("svg:polyline", { points: points("value").join(" ") }),
    ...curve.flatMap((point, i) => [
      element("svg:circle", { cx: x(i), cy: y(point.value), r: 3 }),
      label(x(i), 130, "middle", String(point.judgements)),
    ]),
    label(178, 146, "middle", "accuracy, by answers learned from"));
}

const strip = (images) =>
  element("ol", { class: "strip" }, ...images.map((image) => element("li", {}, thumbnail(image))));

function inOrder(images) {
  const count = Math.min(AT_FIRST, images.length);
  const step = (images.length - 1) / Math.max(count - 1, 1);
  const few = strip(Array.from({ length: count }, (_, i) => images[Math.round(i * step)]));
  const expand = () => {
    few.replaceWith(strip(images));
    more.remove();
  };
  const more = element("button", { type: "button", click: expand }, `Show ${images.length}`);
  more.hidden = count === images.length;
  return [element("h3", {}, "Images in order, from least to most"), few, more];
}

const inGroups = (strips) =>
  [element("h3", {}, "Images that the model finds alike, group by group"), ...strips.map(strip)];

$("#codes").addEventListener("click", () => attempt(async () => {
  const href = URL.createObjectURL(await (await request("codes.csv")).blob());
  element("a", { href, download: "codes.csv" }).click();
}));
