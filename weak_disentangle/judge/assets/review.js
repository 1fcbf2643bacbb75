// The review view: doubtful answers to change or confirm, and the images that are left out.

import { $, attempt, call, counted, element, preparation, wording } from "./common.js";
import { thumbnail } from "./zoom.js";

const CHOICES = {
  rank: { greater: "Left", equal: "About equal", less: "Right" },
  share: { same: "Same", different: "Different" },
};

export async function showReview() {
  $("#review-status").textContent = "Checking each answer against the others…";
  const { doubts, left_out, unusable, features } = await call("api/review");
  const found = doubts.length ? `${counted(doubts.length, "answer")} to look at.` : "None so far.";
  $("#review-status").textContent = `${found} ${preparation(features)}`;
  $("#doubts").replaceChildren(...doubts.map(doubtCard));
  fill($("#left-out"), left_out.map(leftOutCard));
  fill($("#unreadable"), unusable.map((why) => element("li", {}, why)));
}

function fill(section, items) {
  section.hidden = !items.length;
  section.querySelector("ul").replaceChildren(...items);
}

function doubtCard(doubt) {
  const choices = CHOICES[doubt.kind];
  const who = doubt.judge ? `Answer by ${doubt.judge}` : "Answer";
  const note = element("p", { class: "quiet", role: "status" }, `${who}: ${choices[doubt.relation]}.`);
  const settle = (relation, button) => attempt(async () => {
    await call("api/review", { row: doubt.row, relation });
    for (const each of buttons) each.ariaPressed = String(each === button);
    const verb = relation === doubt.relation ? "Confirmed" : "Changed to";
    note.textContent = `${verb}: ${choices[relation]}. Saved.`;
  }, "Your review was not saved.");
  const buttons = Object.entries(choices).map(([relation, text]) => element("button", {
    type: "button",
    "aria-pressed": false,
    click: (event) => settle(relation, event.currentTarget),
  }, relation === doubt.relation ? `Keep: ${text}` : text));
  const both = [doubt.left, doubt.right];
  return element("li", {},
    element("h2", {}, ...wording(doubt)),
    element("div", { class: "two" }, ...both.map((image) => thumbnail(image, both))),
    note,
    element("div", { class: "choices" }, ...buttons));
}

function leftOutCard(image) {
  const restore = () => attempt(async () => {
    await call("api/restore", { image: image.number });
    button.disabled = true;
    button.textContent = "Back in";
  }, "The image is still left out.");
  const button = element("button", { type: "button", click: restore }, "Put back");
  return element("li", {}, thumbnail(image), element("p", { class: "quiet" }, image.name), button);
}
