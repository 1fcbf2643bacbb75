// The view of what has been learned: the verdict, in its own words, with a card for each factor.

import {
  $, NO_TEXT, attempt, button, call, confirmFirst, element, number, percent, preparation, prose, quiet, redraw,
} from "./common.js";
import { refresh, state } from "./tab.js";
import { thumbnail } from "./zoom.js";

const AT_FIRST = 24; // Images shown along a factor, until more are asked for.
const WAIT = 3000; // Milliseconds between looks while the images are being read.
const COLOURS = { use: "good", judge: "", mend: "bad", rethink: "bad" }; // By the next step's action.

let latest = null; // The last verdict.
let drawn = "";
let timer;

/** A few words on a factor, from the last time that `learn` ran. */
export function hint(name) {
  const factor = latest?.factors.find((each) => each.name === name);
  if (!factor || factor.status === "untested") return "";
  const step = factor.next_step.action === "judge" ? "" : " See Learned for the next step.";
  return `Accuracy ${percent(factor.accuracy.value)}, ${factor.status}.${step}`;
}

export async function learn() {
  const found = await call("api/learned");
  latest = found.verdict;
  return found;
}

export async function showLearned() {
  $("#learned-status").textContent = "Testing the model on images that it has not seen…";
  await refresh();
  await update().catch((error) => {
    $("#learned-status").textContent = "";
    throw error;
  });
}

async function update() {
  const { verdict, closing, strips, features, command } = await learn();
  const reading = features.done < features.total;
  $("#learned-status").replaceChildren(...prose(status(verdict, features)));
  $("#read-again").hidden = !features.fault;
  $("#codes").disabled = reading || !verdict;
  const cards = new Map(verdict?.factors.map((factor) => [factor.name, () => card(factor, strips[factor.name])]));
  for (const { name } of state.factors) if (!cards.has(name)) cards.set(name, () => waiting(name));
  // The factor that is being asked about, as a new one is, comes first.
  const names = [...cards.keys()].sort((a, b) => (b === state.factor) - (a === state.factor));
  const now = JSON.stringify([verdict, strips, names, state.owner.counts, reading]);
  if (now !== drawn) {
    redraw($("#factors"), names.map((name) => cards.get(name)()));
    $("#overall").replaceChildren(...(verdict ? overall(verdict, closing, command) : []));
  }
  drawn = now;
  clearTimeout(timer);
  if (reading && !features.fault) timer = setTimeout(() => $("#learned-view").hidden || attempt(update), WAIT);
}

function status(verdict, features) {
  if (!state.factors.length) return "Add a factor first.";
  if (features.fault) {
    return `${preparation(features)} Answers are still saved. Mend that and try again, or start the ` +
      "server with `--backbone=pixels`, which needs no download.";
  }
  if (features.done < features.total) {
    return `${preparation(features)}${verdict ? " Until all are read, these figures are provisional." : ""}`;
  }
  return verdict?.summary ?? "Nothing yet. Answer some pairs under Judge.";
}

const titleOf = ({ name, status: word }) =>
  [name, " ", element("span", { class: `status ${word === "learned" ? "good" : ""}` }, word)];

const toldApart = (pairs) => (pairs.length
  ? element("p", {}, `Told apart by the judgements: ${pairs.map(({ factors }) => factors.join(" and ")).join("; ")}.`)
  : "");

const overall = ({ factors, pairs }, closing, command) => [
  element("p", { class: "scale" }, ...(factors.length > 1 ? factors : []).map((each) => element("span", {}, ...titleOf(each)))),
  toldApart(pairs.filter(({ told_apart, sentence }) => told_apart && !sentence)),
  ...closing.map((sentence) => element("p", {}, ...prose(sentence))),
  element("details", {},
    element("summary", {}, "How to use the codes"),
    element("p", {}, "The download has a row for each image. A ranked factor has one code: the higher, the more, " +
      "with a mean of 0 and a standard deviation of 1.",
      factors.some(({ kind }) => kind !== "ordered") ? " A shared factor may have several: images that are alike lie close in them." : ""),
    element("p", {}, "This command gives the same verdict and codes, with a report and a model for new images:"),
    element("p", {}, element("code", {}, command))),
];

const count = (name) => figure("Answers", number(state.owner.counts[name] ?? 0));

function unread(name) {
  const hasWords = state.factors.find((factor) => factor.name === name)?.wording.low;
  return hasWords && !state.owner.reads_text ? element("p", { class: "quiet" }, ...prose(NO_TEXT)) : "";
}

const waiting = (name) => element("article", {},
  element("h2", {}, name), element("dl", {}, count(name)), unread(name),
  element("p", { class: "advice" }, "Nothing has been learned of it yet. ", element("a", { href: "#judge" }, "Judge some pairs"), "."));

function card(factor, strips) {
  const { name, kind, status: word, headline, sentences, warnings, next_step: step, accuracy, curve } = factor;
  const facts = sentences.filter((sentence) => !warnings.includes(sentence) && sentence !== step.sentence);
  const text = element("div", {},
    element("h2", {}, ...titleOf(factor)),
    element("p", {}, ...prose(headline.replace(`${name}: ${word}. `, ""))),
    element("dl", {}, count(name), score("Accuracy", accuracy)),
    unread(name),
    ...warnings.map((sentence) => element("p", { class: "warning" }, element("strong", {}, "Warning. "), ...prose(sentence))),
    element("p", { class: `advice ${COLOURS[step.action]}` }, ...prose(step.sentence),
      ...(step.action === "judge" ? [" ", element("a", { href: "#judge" }, "Judge pairs")] : [])),
    element("details", {},
      element("summary", { "data-key": `more ${name}` }, "More about these figures"),
      ...facts.map((sentence) => element("p", {}, ...prose(sentence)))));
  return element("article", {},
    element("div", { class: "summary" }, text, trend(curve)),
    ...(!strips ? [] : kind === "ordered" ? inOrder(strips[0]) : inGroups(strips)));
}

const figure = (term, ...value) =>
  element("div", {}, element("dt", {}, term), element("dd", {}, ...value));

function score(term, { value, low, high }) {
  if (value === null) return figure(term, quiet("too few to say"));
  return figure(term, percent(value), " ", quiet(`${percent(low)} to ${percent(high)}`));
}

/** Accuracy against the number of answers, which doubles from one point to the next. */
function trend(curve) {
  if (curve.length < 2) return "";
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
    const all = strip(images);
    few.replaceWith(all);
    all.querySelector("button").focus();
    more.remove();
  };
  const more = button(`Show ${images.length}`, expand);
  more.hidden = count === images.length;
  return [element("h3", {}, "Images in order, from least to most"), few, more];
}

const inGroups = (strips) =>
  [element("h3", {}, "Images that the model finds alike, group by group"), element("div", { class: "groups" }, ...strips.map(strip))];

async function download() {
  const href = URL.createObjectURL(await call("codes.csv", null, (response) => response.blob()));
  element("a", { href, download: "codes.csv" }).click();
}

$("#codes").addEventListener("click", () => attempt(async () => {
  await update(); // The warning must be about the codes that would come.
  const doubtful = latest.factors.filter(({ status: word, warnings }) => word !== "learned" || warnings.length);
  if (!doubtful.length) return download();
  const why = doubtful.flatMap(({ headline, warnings }) => [headline, ...warnings]);
  return confirmFirst("Some of these codes should not be relied on", why, "Download anyway", download);
}));
$("#read-again").addEventListener("click", () => attempt(async () => {
  await call("api/read", {});
  await showLearned();
}));
