// The judging view. The server owns the queue of questions; this shows its head and loads the rest.

import { $, attempt, call, counted, element, preparation, source, wording } from "./common.js";
import { hint, learn } from "./learned.js";
import { zoom } from "./zoom.js";

const KEYS = {
  ArrowLeft: "left", ArrowRight: "right", ArrowDown: "equal", ArrowUp: "skip",
  s: "same", d: "different", ShiftArrowLeft: "exclude_left", ShiftArrowRight: "exclude_right",
};
const SAID = {
  left: "the first has more", right: "the second has more", equal: "about equal", same: "same",
  different: "different", skip: "skipped", exclude_left: "image left out",
  exclude_right: "image left out",
};
const KINDS = { left: "rank", right: "rank", equal: "rank", same: "share", different: "share" };
const SIDES = ["left", "right"];
const BETWEEN_TESTS = 25; // Answers on a factor, after which its accuracy is taken again.

// Kept through a reload. A link may name its judge, as in ?judge=NAME.
const tab = JSON.parse(sessionStorage.getItem(location.pathname)) ?? {
  tab: crypto.getRandomValues(new Uint32Array(2)).join("-"),
  judge: new URLSearchParams(location.search).get("judge") ?? "",
  factor: "",
};
sessionStorage.setItem(location.pathname, JSON.stringify(tab));

let state = null; // The server's last word.
let shown = null; // The question on the screen.
let answered = null; // The question whose answer is on its way.
let turn = Promise.resolve();
const pictures = new Map(); // By question: a promise of its two decoded <img> elements.

/** Posts and shows the result, one call at a time, so that replies cannot overtake each other. */
function send(path, fields = () => ({})) {
  const done = turn.then(async () => show(await call(`api/${path}`, { ...tab, ...fields() })));
  turn = done.catch(() => {});
  return done;
}

export const refresh = () => send("questions");

/** Changes this tab's judge or factor, if the server accepts that. */
export async function change(fields, path = "questions") {
  await send(path, () => fields);
  Object.assign(tab, { judge: state.judge, factor: state.factor });
  sessionStorage.setItem(location.pathname, JSON.stringify(tab));
}

function answer(given) {
  const question = shown;
  // A key pressed before the next pair shows is no answer to that pair.
  if (!question || answered || (KINDS[given] ?? question.kind) !== question.kind) return;
  const button = $(`button[data-answer="${given}"]`);
  attempt(async () => {
    answered = question;
    button.classList.add("pressed");
    try {
      await send("answer", () => ({ question: question.id, answer: given }));
    } finally {
      answered = null;
      button.classList.remove("pressed");
    }
    say(`Saved: ${SAID[given]}.`);
    // These only work ahead. If the server is lost, the next answer says so.
    refresh().catch(() => {});
    const { count } = state.factors.find(({ name }) => name === question.factor);
    if (count && count % BETWEEN_TESTS === 0) learn().then(showTally, () => {});
  }, "Your answer was not saved.");
}

function undo() {
  attempt(async () => {
    let row = null; // Known only once the calls before this one have returned.
    await send("undo", () => ({ row: (row = state.undo) ?? -1 }));
    say(row === null ? "There is nothing to undo." : "Undone.");
  }, "Nothing was undone.");
}

function say(text) {
  const next = shown ? [` Pair ${shown.id}. `, ...wording(shown)] : [" No pairs are left."];
  $("#said").replaceChildren(text, element("span", { class: "spoken" }, ...next));
}

function load(question) {
  const decoded = async (side, i) => {
    const alt = `${i ? "Second" : "First"} image: ${question[side].name}`;
    const picture = element("img", { src: source(question[side], "large"), alt, draggable: false });
    await picture.decode().catch(() => {
      pictures.delete(question.id); // So that it is tried again when its turn comes.
      picture.alt = `Cannot show ${question[side].name}. Skip this pair, or leave the image out.`;
    });
    return picture;
  };
  if (!pictures.has(question.id)) pictures.set(question.id, Promise.all(SIDES.map(decoded)));
  return pictures.get(question.id);
}

async function show(next) {
  const question = next.questions[0] ?? null;
  const images = question ? await load(question) : [];
  next.questions.forEach(load);
  for (const id of pictures.keys()) {
    if (!next.questions.some((each) => each.id === id)) pictures.delete(id);
  }
  if (!state || question?.id !== shown?.id) showQuestion(question, images, next.factors);
  state = next;
  showSettings();
  showTally();
}

function showQuestion(question, images, factors) {
  const none = factors.length
    ? "You have judged every pair. Choose another factor, or see what has been learned."
    : "Add a factor to begin: something that differs between your images.";
  $("#question").replaceChildren(...(question ? wording(question) : [none]));
  const changed = question && shown && question.factor !== shown.factor;
  $("#question").classList.toggle("changed", Boolean(changed));
  images.forEach((image, i) => $(`[data-side="${SIDES[i]}"] .frame`).replaceChildren(image));
  $("#judge-view .pair").hidden = $("#skip").disabled = !question;
  $("#judge-view").classList.toggle("ranking", question?.kind === "rank");
  $("#judge-view").dataset.question = question?.id ?? "";
  for (const row of document.querySelectorAll(".answers")) {
    row.hidden = row.dataset.kind !== question?.kind;
  }
  shown = question;
}

function showSettings() {
  const options = [["", "Each factor in turn"], ...state.factors.map(({ name }) => [name, name])];
  const menu = $("#factor");
  if (menu.length !== options.length) {
    menu.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
  }
  menu.value = state.factor;
  menu.hidden = state.factors.length < 2;
  $("#who").textContent = `Judge: ${state.judge}`;
  $("#undo").disabled = state.undo === null;
}

function showTally() {
  const factor = state.factors.find(({ name }) => name === shown?.factor);
  const count = factor ? `${counted(factor.count, "answer")} on ${factor.name}.` : "";
  const unusable = state.unusable ? `${counted(state.unusable, "file")} cannot be used: see Review.` : "";
  const parts = [count, hint(factor?.name), preparation(state.features), unusable];
  $("#tally").textContent = $("#tally").title = parts.filter(Boolean).join(" ");
}

const zoomIn = () => shown && zoom(SIDES.map((side) => shown[side]));

for (const control of document.querySelectorAll("[data-answer]")) {
  // The second click of a double click would land on a pair that nobody has seen.
  control.addEventListener("click", (event) => event.detail < 2 && answer(control.dataset.answer));
}
$("[data-zoom]").addEventListener("click", zoomIn);
$("#undo").addEventListener("click", undo);

document.addEventListener("keydown", (event) => {
  const elsewhere = $("#judge-view").hidden || $("dialog[open]") || event.target.matches("select");
  if (elsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : (event.shiftKey ? "Shift" : "") + event.key;
  const action = key in KEYS ? () => answer(KEYS[key]) : { u: undo, z: zoomIn }[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key held down answers once.
});
