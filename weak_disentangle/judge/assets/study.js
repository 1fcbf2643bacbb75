// The study view: the judges and their links, the protocol, and the factors' wording.

import {
  $, NO_TEXT, ask, attempt, button, call, confirmFirst, counted, element, number, percent, prose, quiet,
  redraw, wording,
} from "./common.js";
import { ends } from "./judge.js";
import { refresh, state } from "./tab.js";

const WAIT = 5000; // Milliseconds between looks at the judges' progress.
let study = null;
let timer;

export async function showStudy() {
  await refresh();
  draw(await call("api/study"));
  clearTimeout(timer);
  timer = setTimeout(() => $("#study-view").hidden || showStudy().catch(() => {}), WAIT);
}

/** Sends a change to the study, and shows the study as it then is. */
async function change(path, fields) {
  const found = await call(`api/study/${path}`, fields);
  await refresh();
  draw(found);
}

function draw(found) {
  const same = JSON.stringify(found) === JSON.stringify(study);
  study = found;
  if (same) return;
  const { judges, factors, quota, overlap } = study;
  $("#local").hidden = !["127.0.0.1", "localhost", "[::1]"].includes(location.hostname);
  $("#judges").hidden = !judges.length;
  redraw($("#judges tbody"), judges.map(judgeRow));
  redraw($("#wordings"), factors.map(factorCard));
  const each = quota === null ? "There is no quota." : `Each judge gives ${counted(quota, "answer")} on each factor.`;
  const common = overlap ? `${percent(overlap)} of a judge's pairs go to every judge, to measure their agreement.` : "No pairs are set to go to every judge.";
  $("#protocol").textContent = `${each} ${common}`;
}

const linkOf = ({ key }) => new URL(`../${key}/`, location).href;

function judgeRow(judge) {
  const { name, key, progress, seconds, self, others, first } = judge;
  const headings = [...$("#judges thead").querySelectorAll("th")].map((each) => each.textContent);
  const control = (text, action) => button(text, action, { "data-key": `${text} ${name}`, "aria-label": `${text}: ${name}` });
  const share = ({ value, count }, noun) => (count ? [percent(value), " ", quiet(`of ${counted(count, noun)}`)] : [quiet("none yet")]);
  const counts = progress.map(({ factor, done, quota }) => element("div", {},
    `${factor}: ${number(done)}`, quota === null ? "" : ` of ${number(quota)}`, quota !== null && done >= quota ? " ✓" : ""));
  const link = key
    ? [
      element("input", { readonly: "", value: linkOf(judge), "aria-label": `Link for ${name}`, "data-key": `link ${name}`, focus: ({ target }) => target.select() }),
      control("Copy", () => copy(judge)), control("Quotas", () => editJudge(judge)), control("Revoke", () => revoke(judge)),
    ]
    : [control("Make a link", () => editJudge(judge))];
  const cells = [
    counts,
    [seconds === null ? quiet("not timed") : `${seconds.toFixed(1)} s`],
    share(self, "repeat"),
    share(others, "pair"),
    [...share(first, "choice"), first.biased ? element("div", { class: "fault" }, "Favours one side") : ""],
    [element("div", { class: "link" }, ...(name ? link : []))],
  ];
  return element("tr", {},
    element("th", { scope: "row" }, name || quiet("no name")),
    ...cells.map((cell, i) => element("td", { "data-heading": headings[i + 1] }, element("div", {}, ...cell))));
}

async function copy(judge) {
  const field = [...$("#judges").querySelectorAll("input")].find(({ value }) => value === linkOf(judge));
  // Browsers keep the clipboard from a page that is neither local nor encrypted.
  const copied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
  if (!copied) field.focus();
  $("#study-status").textContent = copied ? `Copied the link for ${judge.name}.` : "The link is selected: copy it from there.";
}

function editJudge(judge) {
  $("#judge-title").textContent = judge ? `Quotas for ${judge.name}` : "Add a judge";
  $("#judge-dialog [name=name]").readOnly = Boolean(judge);
  const usual = study.quota === null ? "no limit" : String(study.quota);
  const fields = study.factors.map(({ name }) =>
    element("input", { type: "number", min: 0, step: 1, placeholder: usual, value: judge?.quotas[name] ?? "" }));
  $("#quotas").replaceChildren(
    element("legend", {}, "Answers to give ", quiet("(empty: as the protocol says)")),
    ...study.factors.map(({ name }, i) => element("label", {}, name, fields[i])));
  const quotas = () => Object.fromEntries(
    study.factors.flatMap(({ name }, i) => (fields[i].value ? [[name, Number(fields[i].value)]] : [])));
  ask($("#judge-dialog"), { name: judge?.name }, ({ name }) => change("judge", { name, quotas: quotas() }));
}

const revoke = ({ name }) => confirmFirst(`Revoke the link for ${name}?`,
  ["It stops working at once. Their answers stay, and you can make them a new link."],
  "Revoke", () => change("revoke", { name }));

function factorCard({ name, in_turn, count, removable, agreement }) {
  const factor = state.factors.find((each) => each.name === name);
  if (!factor) return "";
  const control = (text, key, action) => button(text, action, { "data-key": `${key} ${name}`, "aria-label": `${text}: ${name}` });
  return element("li", {},
    element("h3", { class: "name" }, name, " ", quiet(`${counted(count, "answer")}${in_turn ? "" : ", paused"}`)),
    element("p", {}, ...wording(factor)),
    element("div", { class: "scale" }, ...ends(factor.wording)),
    element("p", { class: "quiet lines" }, factor.wording.instructions),
    ...agreement.map((sentence) => element("p", { class: "quiet" }, sentence)),
    element("div", { class: "choices" },
      control("Edit", "edit", () => attempt(() => editFactor(name))),
      control(in_turn ? "Pause" : "Resume", "pause", () => attempt(() => change("pause", { name, paused: in_turn }))),
      removable ? control("Remove", "remove", () => attempt(() => change("remove", { name }))) : ""));
}

/** Opens the form for a factor, or for a new one. `then` is given its fields once they are saved. */
export async function editFactor(name, then) {
  const old = (await call("api/study")).factors.find((factor) => factor.name === name);
  const dialog = $("#factor-dialog");
  $("#factor-title").textContent = old ? `Edit ${name}` : "Add a factor";
  $("#kinds").hidden = Boolean(old);
  $("#text-notice").replaceChildren(...prose(state.owner.reads_text ? "" : NO_TEXT));
  dialog.querySelector("details").open = Boolean(old);
  const save = async (fields) => {
    const blank = fields.kind === "share" ? { low: "", high: "", low_image: "", high_image: "" } : {};
    await change("factor", { ...fields, ...blank, was: name ?? "" });
    return { ...fields, ...blank };
  };
  ask(dialog, old?.fields ?? {}, save, then);
}

$("#invite").addEventListener("click", () => study && editJudge(null));
$("#plan").addEventListener("click", () => study && ask($("#plan-dialog"),
  { quota: study.quota, overlap: Number((100 * study.overlap).toFixed(2)) },
  ({ quota, overlap }) => change("protocol", { quota: quota ? Number(quota) : null, overlap: overlap / 100 })));
