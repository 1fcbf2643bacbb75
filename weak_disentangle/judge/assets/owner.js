// The owner's page: every view, and the header's choice of judge and factor.

import { $, ask, attempt, button, call, counted, element, preparation } from "./common.js";
import { current, progress } from "./judge.js";
import { hint, learn, showLearned } from "./learned.js";
import { showReview } from "./review.js";
import { editFactor, showStudy } from "./study.js";
import { become, onState, refresh, state } from "./tab.js";
import { route } from "./views.js";

const BETWEEN_TESTS = 25; // Answers on a factor, after which its verdict is taken again.
const tested = new Map(); // By factor: its count of answers at the last verdict.
let testing = false;
let prompted = false;

/** Back to judging, with the keys at the question and not in the header. */
function resume() {
  location.hash = "judge";
  $("#question").focus();
}

function askName() {
  const { names, name_fault } = state.owner;
  $("#names").replaceChildren(...names.map((value) => element("option", { value })));
  $("#earlier").textContent = names.length > 1 ? `Names used here so far: ${names.join(", ")}.` : "";
  ask($("#who-dialog"), { judge: state.judge ?? names.at(-1) }, become, resume);
  $("#who-dialog input").select();
  $("#who-dialog .fault").textContent = name_fault;
}

function chooseFactor() {
  const choice = (factor, text) => button(text, () => attempt(async () => {
    $("#menu-dialog").close();
    await become({ factor });
    resume();
  }), { "aria-pressed": factor === state.factor, ...(factor === state.factor && { autofocus: "" }) });
  $("#menu-dialog .menu").replaceChildren(
    choice("", "Each factor in turn"), ...state.factors.map(({ name }) => choice(name, name)));
  $("#menu-dialog").showModal();
}

function showTally() {
  const { features, unusable, counts } = state.owner;
  const factor = current();
  const others = factor && counts[factor.name] > factor.done ? `${counts[factor.name]} from all judges.` : "";
  const model = features.fault ? "The model cannot run: see Learned." : preparation(features);
  const files = unusable ? `${counted(unusable, "file")} cannot be used: see Review.` : "";
  const parts = [progress(), others, hint(factor?.name), model, files];
  $("#tally").textContent = $("#tally").title = parts.filter(Boolean).join(" ");
}

onState(({ judge, factor, factors, owner: { dropped, counts } }) => {
  $("#factor").hidden = factors.length < 2 && !factor;
  $("#factor").textContent = `Asking: ${factor || "each in turn"}`;
  $("#dropped").hidden = !dropped;
  $("#dropped p").textContent = dropped;
  showTally();
  if (!judge && !prompted && !$("#judge-view").hidden) askName();
  prompted ||= !judge && !$("#judge-view").hidden;
  const name = current()?.name;
  if (!tested.has(name)) tested.set(name, counts[name]);
  if (!testing && !$("#judge-view").hidden && counts[name] >= tested.get(name) + BETWEEN_TESTS) {
    tested.set(name, counts[name]);
    testing = true;
    learn().then(showTally, () => {}).finally(() => (testing = false));
  }
});

$("#who").addEventListener("click", () => state && askName());
$("#factor").addEventListener("click", chooseFactor);
$("#add").addEventListener("click", () => attempt(() => editFactor(null, async ({ name, low, low_image }) => {
  await become({ factor: name });
  // Its ends may put the images in order already.
  if ((low && state.owner.reads_text) || low_image) {
    if (location.hash === "#learned") attempt(showLearned);
    location.hash = "learned";
  } else resume();
})));
for (const control of document.querySelectorAll("#dropped button")) {
  control.addEventListener("click", () => attempt(async () => {
    await call("api/dropped", { restore: control.value === "restore" });
    await refresh();
    resume();
  }));
}
route({ learned: showLearned, review: showReview, study: showStudy });
