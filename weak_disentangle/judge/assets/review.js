// The review view: doubtful answers to change or confirm, and the images that are left out.

import { $, attempt, button, call, counted, element, preparation } from "./common.js";
import { answerCard } from "./history.js";
import { refresh } from "./tab.js";
import { thumbnail } from "./zoom.js";

const AT_A_TIME = 12;

export async function showReview() {
  $("#review-status").textContent = "Checking each answer against the others…";
  await refresh();
  const { left_out, unusable } = await call("api/absent");
  fill($("#left-out"), left_out.map(leftOutCard));
  fill($("#unreadable"), unusable.map((why) => element("li", {}, why)));
  const { factors, features } = await call("api/review");
  const count = factors.reduce((sum, { doubts }) => sum + doubts.length, 0);
  const found = count ? `${counted(count, "answer")} to look at.` : "None so far.";
  $("#review-status").textContent = `${found} ${preparation(features)}`;
  $("#doubts").replaceChildren(...factors.map(section));
}

function fill(part, items) {
  part.hidden = !items.length;
  part.querySelector("ul").replaceChildren(...items);
}

function section({ name, status, usable, doubts }) {
  const list = element("ul", { class: "cards" });
  const add = () => {
    const cards = doubts.slice(list.children.length).slice(0, AT_A_TIME).map(answerCard);
    list.append(...cards);
    more.hidden = list.children.length === doubts.length;
    more.textContent = `Show more (${doubts.length - list.children.length} left)`;
    return cards[0];
  };
  const more = button("", () => add().querySelector("button").focus());
  add();
  const about = usable
    ? `${counted(doubts.length, "answer")} to look at${doubts.length > 1 ? ", the most doubtful first" : ""}.`
    : `This factor is ${status}, so the model cannot tell a mistake.`;
  return element("section", {}, element("h2", {}, name), element("p", { class: "quiet" }, about), list, more);
}

function leftOutCard(image) {
  const restore = button("Put back", () => attempt(async () => {
    await call("api/restore", { image: Number(image.id) });
    restore.ariaDisabled = "true";
    restore.textContent = "Back in";
  }, "The image is still left out."));
  return element("li", {}, thumbnail(image), element("p", { class: "quiet" }, image.name), restore);
}
