// One attempt, from the annotations that the sandbox writes onto a pod.
import { byName, counted, el } from "./dom.js";

const PREFIX = "kube-scheduler-simulator.sigs.k8s.io/";
const COLOURS = 8;
const MOST_BARS = 12;
const MOST_NAMES = 12;

const parsed = (attempt, key) => JSON.parse(attempt[PREFIX + key] || "{}");

export const outcomeOf = (attempt) => attempt[`${PREFIX}result-message`] || `Placed on ${attempt[`${PREFIX}selected-node`]}`;

export function drawAttempt(attempt) {
  const cut = parsed(attempt, "result-truncated");
  const note = cut.nodes && `Results were kept for ${cut.shown} of ${counted(cut.nodes, "node")}: the best, and some for each reason.`;
  return [...scores(attempt), ...failures(attempt), note && el("p", { className: "muted" }, note)];
}

function scores(attempt) {
  const byNode = parsed(attempt, "finalscore-result");
  for (const [extender, entries] of Object.entries(parsed(attempt, "extender-prioritize-result"))) {
    for (const { Host, Score } of entries) if (Object.hasOwn(byNode, Host)) byNode[Host][extender] = Score;
  }
  const chosen = attempt[`${PREFIX}selected-node`];
  const rows = Object.entries(byNode).map(([name, parts]) => ({
    name,
    parts,
    total: Object.values(parts).reduce((sum, part) => sum + Number(part), 0),
  }));
  if (!rows.length) return chosen ? [el("p", { className: "muted" }, "There was no choice to make, so no node was scored.")] : [];
  rows.sort((a, b) => (b.name === chosen) - (a.name === chosen) || b.total - a.total || byName(a.name, b.name));

  // The plugins that tell the nodes apart come last, where the bars' ends show it.
  const spread = (plugin) => new Set(rows.map((row) => row.parts[plugin])).size;
  const plugins = [...new Set(rows.flatMap((row) => Object.keys(row.parts)))]
    .filter((plugin) => rows.some((row) => row.parts[plugin] > 0))
    .sort((a, b) => (spread(a) > 1) - (spread(b) > 1));
  const longest = Math.max(1, ...rows.map((row) => plugins.reduce((sum, each) => sum + Math.max(row.parts[each] ?? 0, 0), 0)));
  const colour = (plugin) => `c${plugins.indexOf(plugin) % COLOURS}`;

  const bar = ({ name, parts, total }) => {
    const segments = plugins.filter((plugin) => parts[plugin] > 0).map((plugin) => {
      const width = parts[plugin] / longest;
      const segment = el("span", { className: colour(plugin), title: `${plugin}: ${parts[plugin]}` }, width > 0.07 && `${parts[plugin]}`);
      segment.style.width = `${100 * width}%`;
      return segment;
    });
    const stack = el("div", { className: "stack", role: "img" }, segments);
    stack.setAttribute("aria-label", Object.entries(parts).map((part) => part.join(" ")).join(", "));
    const heading = el("th", { scope: "row", title: name }, name);
    return el("tr", { className: name === chosen ? "chosen" : "" }, heading, el("td", {}, stack), el("td", {}, `${total}`));
  };
  return [
    el("h3", {}, "Scores"),
    el("table", { className: "scores" }, el("tbody", {}, rows.slice(0, MOST_BARS).map(bar))),
    rows.length > MOST_BARS && el("p", { className: "muted" }, `and ${counted(rows.length - MOST_BARS, "more node")}`),
    el("p", { className: "legend" }, plugins.map((plugin) => el("span", {}, el("i", { className: colour(plugin) }), plugin))),
  ];
}

function failures(attempt) {
  const failed = Object.entries(parsed(attempt, "filter-result")).flatMap(([node, verdicts]) =>
    Object.entries(verdicts).filter(([, verdict]) => verdict !== "passed").map(([plugin, reason]) => ({ node, plugin, reason })),
  );
  for (const [plugin, reply] of Object.entries(parsed(attempt, "extender-filter-result"))) {
    const reasons = { ...reply.FailedNodes, ...reply.FailedAndUnresolvableNodes };
    failed.push(...Object.entries(reasons).map(([node, reason]) => ({ node, plugin, reason })));
  }
  const groups = [...Map.groupBy(failed, (each) => `${each.plugin} ${each.reason}`).values()];
  return [
    groups.length && el("h3", {}, "Ruled out"),
    ...groups.map((group) => {
      const names = group.map((each) => each.node).sort(byName);
      const list = names.length > MOST_NAMES
        ? el("details", {}, el("summary", {}, counted(names.length, "node")), names.join(", "))
        : el("p", {}, names.join(", "));
      return el("div", { className: "reason" }, el("p", {}, el("b", {}, group[0].reason), " ", el("small", {}, group[0].plugin)), list);
    }),
  ];
}
