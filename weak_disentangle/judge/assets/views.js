// Moves between the views.

import { $, attempt, focusView } from "./common.js";
import { showHistory } from "./history.js";
import { showJudging } from "./judge.js";

/** Shows the view that the address names, now and whenever it changes. */
export function route(more = {}) {
  const views = new Map(Object.entries({ judge: showJudging, history: showHistory, ...more }));
  function show() {
    const named = location.hash.slice(1);
    const current = views.has(named) ? named : "judge";
    for (const view of views.keys()) {
      $(`#${view}-view`).hidden = view !== current;
      $(`nav a[href="#${view}"]`).ariaCurrent = view === current ? "page" : null;
    }
    focusView();
    if (current === "judge") showJudging(); // This one reports its own faults, and tries again.
    else attempt(views.get(current));
  }
  addEventListener("hashchange", show);
  show();
}
