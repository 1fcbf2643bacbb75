// What every view needs: calls to the server, the alert bar, dialogs, and making elements.

export const $ = (selector) => document.querySelector(selector);
export const isOwner = Boolean($("#study-view"));

const GONE = isOwner
  ? "The server is not answering. If it has stopped, run the same command again and open the " +
    "address that it prints. Every earlier answer is in the file."
  : "The server is not answering. Keep this page open: it goes on once the server is back. If " +
    "that takes long, tell whoever sent you the link. Your earlier answers are saved.";
export const NO_TEXT = "This backbone reads no text, so the words only label the page. With " +
  "`--backbone=siglip2` they also put the images in order.";
const PATIENCE = 15000; // Milliseconds to wait for a write.

/** GETs `path`, or POSTs `body` to it. Throws an Error whose message is for the judge to read.
 *  Its `status` is the reply's, or undefined if none came. */
export async function call(path, body, read = (response) => response.json()) {
  const post = !body ? {} : {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE),
  };
  let refusal;
  try {
    const response = await fetch(path, post);
    if (response.ok) return await read(response);
    refusal = Object.assign(new Error(await response.text()), { status: response.status });
  } catch {
    throw new Error(GONE);
  }
  throw refusal;
}

/** Whether the same call may succeed later: the server is away, or the file cannot be written now. */
export const mayPass = (error) => !error.status || error.status >= 500;

/** Shows `text` in the alert bar, with a button that calls `again` or else only closes it. */
export function alertOf(text, again) {
  $("#alert").hidden = false;
  if ($("#alert p").textContent !== text) $("#alert p").textContent = text;
  $("#alert button").textContent = again ? "Try again" : "Close";
  $("#alert button").onclick = again ?? clearAlert;
}

export function clearAlert() {
  if ($("#alert").contains(document.activeElement)) focusView();
  $("#alert").hidden = true;
  $("#alert p").textContent = "";
}

export const focusView = () => $("main > :not([hidden]) h1")?.focus();

/** Runs `action`. If it fails, the alert says so after `loss`, and offers to run it again. */
export async function attempt(action, loss = "") {
  try {
    await action();
    clearAlert();
  } catch (error) {
    alertOf(`${loss} ${error.message}`.trim(), mayPass(error) ? () => attempt(action, loss) : null);
  }
}

/** Opens a dialog's form with `values`. It closes once `submit`, given its fields, has succeeded. */
export function ask(dialog, values, submit, then = () => {}) {
  const form = dialog.querySelector("form");
  form.reset();
  form.querySelector(".fault").textContent = "";
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements.namedItem(name);
    if (field) field.value = value ?? "";
  }
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const result = await submit(Object.fromEntries(new FormData(form)));
      dialog.close();
      then(result);
    } catch (error) {
      form.querySelector(".fault").textContent = error.message;
    }
  };
  dialog.showModal();
}

/** Asks before `action`, under `title`. The button says `verb`. */
export function confirmFirst(title, paragraphs, verb, action, then) {
  $("#confirm-title").textContent = title;
  $("#confirm-text").replaceChildren(...paragraphs.map((text) => element("p", {}, ...prose(text))));
  $("#confirm-dialog .primary").textContent = verb;
  ask($("#confirm-dialog"), {}, action, then);
}

/** An element. Strings among its children become text, never markup. */
export function element(tag, attributes = {}, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

/** The second click of a double click would land on something that nobody has seen yet. */
export const singleClick = (action) => (event) => event.detail < 2 && action(event);

export const button = (text, action, attributes = {}) =>
  element("button", { type: "button", click: singleClick(action), ...attributes }, text);
export const quiet = (text) => element("span", { class: "quiet" }, text);

/** Replaces the children, and keeps the keyboard on the control with the same `data-key`. */
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...children);
  if (!focused) return;
  const controls = [...parent.querySelectorAll("[data-key]")];
  const same = controls.find((each) => each.dataset.key === focused.dataset.key);
  if (same) same.focus();
  else focusView();
}

/** A sentence written for a terminal, with what is between backticks as code. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", {}, part) : part));

/** The letter that a key stands for. On a Cyrillic or Greek keyboard, that of its place. */
export function letter({ key, code }) {
  const foreign = /^\p{L}$/u.test(key) && !/^[a-z]$/i.test(key) && code.startsWith("Key");
  return (foreign ? code.slice(3) : key).toLowerCase();
}

export const source = (image, size) => `images/${image.id}/${size}`;
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;
export const number = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** A factor's question, with its name or its high end in bold. */
export function wording({ name, wording: { question, high } }) {
  const stressed = [high, name].find((part) => part && question.includes(part));
  if (!stressed) return [question];
  const at = question.lastIndexOf(stressed);
  return [question.slice(0, at), element("strong", {}, stressed), question.slice(at + stressed.length)];
}

/** How far the features are, or "" once they are all there. */
export function preparation({ done, total, fault }) {
  if (fault) return `Pairs are random, since the model cannot run. ${fault}`;
  return done < total ? `Reading the images: ${number(done)} of ${counted(total, "image")}.` : "";
}

for (const control of document.querySelectorAll("[data-close]")) {
  control.addEventListener("click", () => control.closest("dialog").close());
}
