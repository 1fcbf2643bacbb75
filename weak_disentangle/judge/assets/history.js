// The history of answers, and the card on which one is changed.

import { $, attempt, button, call, counted, element, wording } from "./common.js";
import { refresh, state, visitor } from "./tab.js";
import { thumbnail } from "./zoom.js";

const CHOICES = {
  rank: { greater: "Left", equal: "About equal", less: "Right" },
  share: { same: "Same", different: "Different" },
};
const SAID = { ...CHOICES.rank, ...CHOICES.share, skip: "Skipped", exclude: "Left out" };
const filter = $("#history-filter").elements;
let oldest = null; // The last answer listed.

export async function showHistory() {
  await refresh();
  if (!state) return;
  offer(filter.on, "every factor", state.factors.map(({ name }) => name));
  await list(null);
}

function offer(menu, all, names) {
  const chosen = menu.value;
  menu.replaceChildren(element("option", { value: "" }, all), ...names.map((name) => element("option", { value: name }, name)));
  menu.value = names.includes(chosen) ? chosen : "";
}

async function list(before) {
  const wanted = { on: filter.on.value, by: filter.by?.value ?? "", before };
  const { answers, total, more, judges } = await call("api/history", { ...visitor, ...wanted });
  if (filter.by) offer(filter.by, "every judge", judges);
  const cards = answers.map(answerCard);
  if (before) $("#answers").append(...cards);
  else $("#answers").replaceChildren(...cards);
  if (before) cards[0]?.querySelector("button").focus();
  oldest = answers.at(-1)?.id;
  $("#older").hidden = !more;
  $("#history-status").textContent = total
    ? `${counted(total, "answer")}. Choose another answer to change one. The first is kept beside it.`
    : "None yet. Answer some pairs under Judge.";
}

/** An answer, with a button for each that it could be. Choosing the same one confirms it. */
export function answerCard(answer) {
  const note = element("p", { class: "quiet", role: "status" });
  const choices = Object.entries(CHOICES[answer.kind] ?? {});
  const buttons = choices.map(([relation, text]) => button(text, () => attempt(async () => {
    const verb = relation === answer.relation ? "Confirmed" : "Changed to";
    answer = await call("api/change", { ...visitor, id: answer.id, relation });
    describe(`${verb}: ${text}. Saved.`);
  }, "The change was not saved.")));

  function describe(text) {
    const { judge, time, relation, first } = answer;
    const when = new Date(time).getTime() ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";
    const review = !first ? "" : first === relation ? ", confirmed" : `, at first ${SAID[first]}`;
    note.textContent = text ?? [`${SAID[relation]}${review}`, judge, when].filter(Boolean).join(" · ");
    buttons.forEach((each, i) => (each.ariaPressed = String(choices[i][0] === relation)));
  }

  const leftOut = answer.relation === "exclude";
  const remove = button(leftOut ? "Put back" : "Remove", () => attempt(async () => {
    await call("api/remove", { ...visitor, id: answer.id });
    note.textContent = leftOut ? "Back in." : "Removed.";
    note.tabIndex = -1;
    note.focus();
    for (const each of [...buttons, remove]) each.disabled = true;
  }, "Nothing was removed."), { class: "plain" });
  remove.hidden = !answer.own;
  describe();
  const images = leftOut ? [answer.left] : [answer.left, answer.right];
  return element("li", {},
    element("h3", {}, ...(leftOut ? ["An image that is left out"] : wording({ name: answer.factor, wording: answer }))),
    element("div", { class: "two" }, ...images.map((image) => thumbnail(image, images))),
    element("div", { class: "choices" }, ...buttons),
    element("div", { class: "heading" }, note, remove));
}

$("#history-filter").addEventListener("change", () => attempt(() => list(null)));
$("#older").addEventListener("click", () => attempt(() => list(oldest)));
