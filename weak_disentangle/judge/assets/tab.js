// This tab's line to the server. The page shows the server's last word, and assumes nothing.

import { alertOf, call, clearAlert, mayPass } from "./common.js";

const AGAIN = 2000; // Milliseconds before a failed call is made again.

// The tab's id is in storage only between two loads. So a reload keeps it, and a duplicate does not.
const kept = JSON.parse(sessionStorage.getItem(location.pathname));
const letters = () =>
  String.fromCharCode(...crypto.getRandomValues(new Uint8Array(8)).map((byte) => 97 + (byte % 26)));
export const visitor = {
  tab: kept?.tab ?? letters(),
  judge: new URLSearchParams(location.search).get("judge") ?? "", // The address alone holds the name.
  factor: kept?.factor ?? "",
};
addEventListener("pagehide", () => sessionStorage.setItem(location.pathname, JSON.stringify(visitor)));
addEventListener("pageshow", () => sessionStorage.removeItem(location.pathname));

export let state = null;
const listeners = [];
let turn = Promise.resolve();
let pending = null; // The answer or undo that the server has not confirmed.
let timer;
let cutOff = false;

export const onState = (listener) => listeners.push(listener);
export const unconfirmed = () => pending;

/** Runs `action` after those before it, so that replies cannot overtake each other. */
export function inTurn(action) {
  const done = turn.then(action);
  turn = done.catch(() => {});
  return done;
}

async function send(path, fields) {
  state = await call(`api/${path}`, { ...visitor, ...fields });
  visitor.factor = state.factor;
  for (const listener of listeners) await listener(state);
  return state;
}

/** Catches up with the server, and keeps trying while that is away. */
export const refresh = () => inTurn(async () => {
  if (pending) return;
  try {
    await send("questions");
    if (cutOff) clearAlert();
    cutOff = false;
  } catch (error) {
    cutOff = true;
    fail(error.message, error, refresh);
  }
});

/** Changes this tab's judge or factor, if the server accepts that. */
export const become = (fields) => inTurn(async () => {
  await send("questions", fields);
  if (!("judge" in fields)) return;
  if (!state.judge) throw new Error(state.owner.name_fault || "Give a name.");
  visitor.judge = state.judge;
  history.replaceState(null, "", `?${new URLSearchParams({ judge: state.judge })}${location.hash}`);
});

/** Adds or removes the answer `id`. Either can be sent again with no harm, so it is, until it is
 *  done or refused. Call this in turn. `what` and `verb` word its failure. */
export async function write(change) {
  const { path, id, fields, what, verb, done } = (pending = change);
  clearTimeout(timer);
  try {
    await send(path, { id, ...fields });
  } catch (error) {
    // The call may have worked, and only its reply been lost. The server knows.
    const now = await send("questions", { id, ...fields }).catch(() => null);
    const worked = fields ? now?.saved : now && !now.saved && mayPass(error);
    if (!worked) {
      if (!mayPass(error)) pending = null;
      const lead = !now && !error.status ? "is not confirmed yet" : pending ? `is not ${verb} yet` : `was not ${verb}`;
      fail(`${what} ${lead}. ${error.message}`, error, () => inTurn(() => pending && write(pending)));
      return;
    }
  }
  pending = null;
  clearAlert();
  done();
}

function fail(text, error, again) {
  clearTimeout(timer);
  if (mayPass(error)) timer = setTimeout(again, AGAIN);
  alertOf(text, mayPass(error) ? again : null);
}
