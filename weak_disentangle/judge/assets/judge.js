// The judging view. The server owns the queue of questions; this shows its head and loads the rest.

import { $, button, element, letter, number, singleClick, source, wording } from "./common.js";
import { inTurn, onState, refresh, state, unconfirmed, write } from "./tab.js";
import { thumbnail, zoom } from "./zoom.js";

const KEYS = {
  arrowleft: "left", arrowright: "right", arrowdown: "equal", arrowup: "skip", s: "same", d: "different",
};
const WITH_SHIFT = { arrowleft: "exclude_left", arrowright: "exclude_right" };
const SAID = {
  left: "the first has more", right: "the second has more", equal: "about equal", same: "same",
  different: "different", skip: "skipped", exclude_left: "image left out",
  exclude_right: "image left out",
};
const KINDS = { left: "rank", right: "rank", equal: "rank", same: "share", different: "share" };
const SIDES = ["left", "right"];
const IDLE = 4000; // Milliseconds between looks for new work, while there is none.

let shown = null; // The question on the screen,
let since = 0; // and when the judge last began to look at it.
let sending = false;
let drawn = ""; // All that the heading was last drawn from.
let idle;
const briefed = new Set(); // Factors whose instructions this tab has shown.
const pictures = new Map(); // By question: a promise of its two decoded <img> elements.

export const current = () => state?.factors.find(({ name }) => name === shown?.factor);
const startClock = () => (since = performance.now());

async function answer(given) {
  const question = shown;
  // A key pressed before the next pair shows is no answer to that pair.
  if (!question || sending || (KINDS[given] ?? question.kind) !== question.kind) return;
  const control = $(`button[data-answer="${given}"]`);
  const stacked = getComputedStyle($(".stacked")).display !== "none";
  const fields = { answer: given, seconds: (performance.now() - since) / 1000, side: stacked ? "top" : "left" };
  const done = () => {
    say(`Saved: ${SAID[given]}.`);
    refresh(); // For the pair after this one.
  };
  sending = true;
  control.classList.add("pressed");
  await inTurn(() => write({ path: "answer", id: question.id, fields, what: "Your answer", verb: "saved", done }));
  sending = false;
  control.classList.remove("pressed");
}

/** Which answer is the last is known only once the calls before this one have returned. */
const undo = () => inTurn(() => {
  const id = unconfirmed()?.id ?? state?.undo;
  if (!id) return say("There is nothing to undo in this tab. Earlier answers are in History.");
  return write({ path: "undo", id, what: "The undo", verb: "done", done: () => say("Undone.") });
});

function say(text) {
  const next = shown ? [" Next pair. ", ...wording(current())] : [];
  $("#said").replaceChildren(text, element("span", { class: "spoken" }, ...next));
}

function load(question) {
  const decoded = async (side, i) => {
    const { name } = question[side];
    const alt = `${i ? "Second" : "First"} image${name ? `: ${name}` : ""}`;
    const picture = element("img", { src: source(question[side], "large"), alt, draggable: false });
    await picture.decode().catch(() => {
      pictures.delete(question.id); // So that it is tried again when its turn comes.
      picture.alt = `Cannot show ${name || "this image"}. Skip this pair, or leave the image out.`;
    });
    return picture;
  };
  if (!pictures.has(question.id)) pictures.set(question.id, Promise.all(SIDES.map(decoded)));
  return pictures.get(question.id);
}

onState(async ({ questions, factors, ending, undo: last, judge }) => {
  const question = questions[0] ?? null;
  const images = question ? await load(question) : [];
  questions.forEach(load);
  for (const id of pictures.keys()) {
    if (!questions.some((each) => each.id === id)) pictures.delete(id);
  }
  const factor = factors.find(({ name }) => name === question?.factor);
  const changed = Boolean(question && shown && question.factor !== shown.factor);
  const heading = JSON.stringify([factor?.wording, ending]);
  if (heading !== drawn) (factor ? showWording : showEnding)(factor ?? ending);
  drawn = heading;
  if (question?.id !== shown?.id || !question) showPair(question, images, changed);
  $("#undo").ariaDisabled = String(!last);
  $("#who").textContent = judge ? `Judge: ${judge}` : "Say who is judging";
  showProgress(factors.filter((each) => each.in_turn));
  brief();
  clearTimeout(idle);
  if (!question && judge) idle = setTimeout(refresh, IDLE);
});

function showPair(question, images, changed) {
  $("#question").classList.toggle("changed", changed);
  images.forEach((image, i) => $(`[data-side="${SIDES[i]}"] .frame`).replaceChildren(image));
  $("#judge-view .pair").hidden = $("#skip").disabled = !question;
  $("#judge-view").classList.toggle("ranking", question?.kind === "rank");
  const focused = document.activeElement;
  for (const row of document.querySelectorAll(".answers")) {
    row.hidden = row.dataset.kind !== question?.kind;
  }
  if (focused.closest("#judge-view [hidden], #skip:disabled")) $("#question").focus();
  shown = question;
  startClock();
  $("#judge-view").dataset.question = question?.id ?? "";
}

function showWording({ name, wording: words }) {
  $("#question").replaceChildren(...wording({ name, wording: words }));
  const help = hasBriefing(words) ? [button("Instructions", () => brief(true), { "aria-keyshortcuts": "I" })] : [];
  $("#scale").replaceChildren(...ends(words), ...help);
  $("#scale").hidden = !$("#scale").children.length;
  $("#ending").hidden = true;
}

function showEnding({ title, advice, view }) {
  $("#question").textContent = title;
  const name = view && $(`nav a[href="#${view}"]`).textContent;
  const link = view ? [element("a", { href: `#${view}` }, `Open ${name}`)] : [];
  $("#ending").replaceChildren(element("p", {}, advice), ...link);
  $("#ending").hidden = false;
  $("#scale").hidden = true;
}

/** The two ends of a scale, each in words, as an image, or both. */
export function ends({ low, high, low_images, high_images }) {
  return [["Less", low, low_images], ["More", high, high_images]]
    .filter(([, words, images]) => words || images.length)
    .map(([end, words, images]) => element("span", { class: "end" },
      ...images.map((image) => thumbnail(image, [image], `Example: ${end.toLowerCase()}`)),
      element("span", {}, element("b", {}, words ? `${end}: ` : end), words)));
}

const hasBriefing = ({ instructions, low_images }) => Boolean(instructions || low_images.length);

/** Shows the instructions before a judge's first answer on a factor, and whenever they are `wanted`. */
function brief(wanted = false) {
  const factor = current();
  if (!factor || !hasBriefing(factor.wording) || $("#judge-view").hidden || $("dialog[open]")) return;
  if (!wanted && (factor.done || briefed.has(factor.name))) return;
  briefed.add(factor.name);
  $("#briefing h2").replaceChildren(...wording(factor));
  $("#briefing > div").replaceChildren(
    element("p", { class: "lines" }, factor.wording.instructions),
    element("div", { class: "two" }, ...ends(factor.wording)));
  $("#briefing").showModal();
}

function showProgress(factors) {
  const bar = $("#progress");
  const sum = (of) => factors.reduce((total, factor) => total + of(factor), 0);
  bar.hidden = !factors.length || factors.some(({ quota }) => quota === null);
  bar.max = sum(({ quota }) => quota) || 1;
  bar.value = sum(({ done, quota }) => Math.min(done, quota));
}

/** This judge's answers so far, against their quota. */
export function progress() {
  const factor = current();
  const bar = $("#progress");
  const all = bar.hidden || factor?.quota === bar.max ? "" : `${number(bar.value)} of ${number(bar.max)} in all.`;
  if (!factor) return all;
  const of = factor.quota === null ? "" : ` of ${number(factor.quota)}`;
  const noun = (factor.quota ?? factor.done) === 1 ? "answer" : "answers";
  return `${number(factor.done)}${of} ${noun} on ${factor.name}. ${all}`.trim();
}

export async function showJudging() {
  await refresh();
  startClock();
}

const zoomIn = () => shown && zoom(SIDES.map((side) => shown[side]));

for (const control of document.querySelectorAll("[data-answer]")) {
  control.addEventListener("click", singleClick(() => answer(control.dataset.answer)));
}
$("[data-zoom]").addEventListener("click", zoomIn);
$("#undo").addEventListener("click", singleClick(undo));
$("#briefing").addEventListener("close", startClock);
document.addEventListener("visibilitychange", () => document.hidden || showJudging());

document.addEventListener("keydown", (event) => {
  if ($("#judge-view").hidden || $("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = letter(event);
  if (key === "enter" && event.repeat) event.preventDefault(); // Or it would click on and on.
  const given = event.shiftKey && key.length > 1 ? WITH_SHIFT[key] : KEYS[key];
  const action = given ? () => answer(given) : { u: undo, z: zoomIn, i: () => brief(true) }[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key held down answers once.
});
