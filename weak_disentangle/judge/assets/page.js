// Moves between the views, and runs the header's menu and dialogs.

import { $, attempt } from "./common.js";
import { change, refresh } from "./judge.js";
import { showLearned } from "./learned.js";
import { showReview } from "./review.js";

const VIEWS = new Map([["judge", refresh], ["learned", showLearned], ["review", showReview]]);

function route() {
  const named = location.hash.slice(1);
  const current = VIEWS.has(named) ? named : "judge";
  for (const view of VIEWS.keys()) {
    $(`#${view}-view`).hidden = view !== current;
    $(`nav a[href="#${view}"]`).ariaCurrent = view === current ? "page" : null;
  }
  $(`#${current}-view h1`).focus();
  attempt(VIEWS.get(current));
}

/** Back to judging, with the keys at the question and not in the header. */
function resume() {
  location.hash = "judge";
  $("#question").focus();
}

function wire(button, dialog, path) {
  const form = dialog.querySelector("form");
  button.addEventListener("click", () => {
    form.reset();
    form.querySelector(".fault").textContent = "";
    dialog.showModal();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await change(Object.fromEntries(new FormData(form)), path);
      dialog.close();
      resume();
    } catch (error) {
      form.querySelector(".fault").textContent = error.message;
    }
  });
}

wire($("#add"), $("#add-dialog"), "factors");
wire($("#who"), $("#who-dialog"), "questions");
for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
// Arrow keys that step through the menu must stay there, or the next one would be an answer.
let stepping = false;
$("#factor").addEventListener("keydown", () => (stepping = true));
$("#factor").addEventListener("pointerdown", () => (stepping = false));
$("#factor").addEventListener("change", ({ target: { value } }) => attempt(async () => {
  await change({ factor: value });
  if (!stepping) resume();
}));
addEventListener("hashchange", route);
route();
if ($("#judge-view").hidden) attempt(refresh); // The header's menu comes with the questions.
