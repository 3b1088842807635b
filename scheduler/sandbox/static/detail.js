// The side panel: one object, or the list of a kind.
import { $, call, el, link, notify, pathOf, redraw } from "./dom.js";
import { edit } from "./editor.js";
import { drawAttempt, outcomeOf } from "./results.js";
import { TEMPLATES } from "./templates.js";

let subject = null;
let attemptShown = null; // the latest
let opener = null;

export async function open(next) {
  if (!$("detail").contains(document.activeElement)) opener = document.activeElement;
  [subject, attemptShown] = [next, null];
  await refreshDetail();
  $("detail").focus();
}

export function close() {
  if (!subject) return;
  subject = null;
  $("detail").hidden = true;
  opener?.focus();
}

export async function refreshDetail() {
  const asked = subject;
  if (!asked) return;
  const answer = await call("GET", asked.name ? pathOf(asked) : `page/objects/${asked.kind}`).catch((error) => ({ error: error.message }));
  if (asked !== subject) return;
  $("detail").hidden = false;
  redraw($("detail"), [asked, answer, attemptShown], () => [
    el("div", { className: "row" }, heading(asked), el("button", { name: "close", onclick: close, title: "Esc" }, "Close")),
    answer.error ? el("p", { className: "muted" }, answer.error) : asked.name ? drawObject(asked, answer) : drawList(asked, answer),
  ]);
}

function heading({ kind, name, namespace }) {
  if (name) return el("h2", {}, el("small", {}, namespace ? `${kind} in ${namespace}` : kind), name);
  const options = Object.keys(TEMPLATES).map((each) => el("option", { selected: each === kind }, each));
  const choose = (event) => ((subject = { kind: event.target.value }), refreshDetail());
  return el("select", { name: "kind", ariaLabel: "Kind", onchange: choose }, options);
}

function drawList({ kind }, { objects, more }) {
  const chips = el("div", { className: "chips" }, objects.map((each) => link({ kind, ...each }, open)));
  return [objects.length ? chips : el("p", { className: "muted" }, "None."), more && el("p", { className: "muted" }, "There are more.")];
}

function drawObject(asked, { object, yaml, history, pods }) {
  const remove = async () => {
    if (!confirm(`Delete ${asked.kind} ${asked.name}${asked.kind === "Node" ? " and its pods" : ""}?`)) return;
    await call("DELETE", pathOf(asked)).then(close, (error) => notify(error.message, true));
  };
  const change = () => edit({ title: `Edit ${asked.name}`, text: yaml, save: (text) => call("PUT", pathOf(asked), text) });
  const labels = Object.entries(object.metadata.labels ?? {}).map((pair) => el("code", {}, pair.join("=")));
  return [
    el("div", { className: "chips" }, labels),
    ...(asked.kind === "Pod" ? drawPod(object, JSON.parse(history)) : asked.kind === "Node" ? drawNode(object, pods) : []),
    el("details", {}, el("summary", {}, "YAML"), el("pre", {}, yaml)),
    el(
      "div",
      { className: "row end" },
      el("button", { name: "edit", onclick: change }, "Edit"),
      el("button", { name: "delete", onclick: remove }, "Delete"),
    ),
  ];
}

function drawNode({ spec, status }, pods) {
  const sizes = Object.entries(status.allocatable ?? {}).map((pair) => pair.join(" "));
  const taints = (spec.taints ?? []).map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  return [
    el("p", {}, sizes.join(" · ")),
    taints.length && el("p", {}, `Tainted ${taints.join(", ")}`),
    el("h3", {}, "Pods"),
    pods.length ? el("div", { className: "chips" }, pods.map((pod) => link({ kind: "Pod", ...pod }, open))) : el("p", { className: "muted" }, "None."),
  ];
}

function drawPod({ spec, status }, attempts) {
  const waits = status.conditions?.find((each) => each.type === "PodScheduled" && each.status === "False");
  const verdict = spec.nodeName
    ? el("p", { className: "verdict good" }, `${status.phase} on `, link({ kind: "Node", name: spec.nodeName }, open), status.message ?? "")
    : el("p", { className: "verdict bad" }, `Pending. ${waits?.message ?? ""}`);
  if (!attempts.length) return [verdict, el("p", { className: "muted" }, "No attempt is on record.")];
  const index = Math.min(attemptShown ?? attempts.length - 1, attempts.length - 1);
  const options = attempts.map((each, n) => el("option", { value: n, selected: n === index }, `Attempt ${n + 1}: ${outcomeOf(each)}`));
  const choose = (event) => ((attemptShown = Number(event.target.value)), refreshDetail());
  const chooser = attempts.length > 1 && el("select", { name: "attempt", ariaLabel: "Attempt", onchange: choose }, options);
  return [verdict, chooser, ...drawAttempt(attempts[index])];
}
