// The nodes, by zone. A tile is made once, and touched again only when its node changes.
import { $, byName, counted, el } from "./dom.js";

const MOST_NAMED = 120;
const tiles = new Map();
let layout = "";

const share = ([used, all]) => (all ? used / all : 0);
const percent = (pair) => `${Math.round(100 * share(pair))}%`;

function makeTile(name, open) {
  const bars = ["cpu", "memory"].map((className) => el("i", { className }));
  const count = el("small");
  const button = el(
    "button",
    { tabIndex: -1, onclick: () => open({ kind: "Node", name }) },
    el("span", { className: "name" }, el("b", {}, name), count),
    bars.map((bar) => el("span", { className: "track" }, bar)),
  );
  return { button, bars, count };
}

function paint(tile, node) {
  const version = JSON.stringify(node);
  if (tile.version === version) return;
  tile.version = version;
  tile.bars[0].style.setProperty("--share", Math.min(share(node.cpu), 1));
  tile.bars[1].style.setProperty("--share", Math.min(share(node.memory), 1));
  tile.count.textContent = counted(node.pods[0], "pod");
  tile.button.className = `tile${node.open ? "" : " closed"}${node.match ? "" : " dim"}`;
  tile.button.title = `${node.name}: CPU ${percent(node.cpu)}, memory ${percent(node.memory)}, ${tile.count.textContent}`;
  tile.button.setAttribute("aria-label", tile.button.title);
}

export function drawMap(nodes, open) {
  for (const node of nodes) {
    if (!tiles.has(node.name)) tiles.set(node.name, makeTile(node.name, open));
    paint(tiles.get(node.name), node);
  }
  const wanted = JSON.stringify(nodes.map((node) => [node.zone, node.name]));
  if (wanted === layout) return;
  layout = wanted;
  const names = new Set(nodes.map((node) => node.name));
  for (const name of tiles.keys()) if (!names.has(name)) tiles.delete(name);

  const zones = Map.groupBy(nodes.toSorted((a, b) => byName(a.zone, b.zone) || byName(a.name, b.name)), (node) => node.zone);
  const focused = $("map").contains(document.activeElement) && document.activeElement;
  $("map").className = nodes.length > MOST_NAMED ? "dense" : "";
  $("map").replaceChildren(
    ...[...zones].map(([zone, members]) => {
      const buttons = members.map((node) => tiles.get(node.name).button);
      buttons.forEach((button, index) => (button.tabIndex = index ? -1 : 0));
      const heading = el("h3", {}, zone || "No zone", " ", el("small", {}, counted(members.length, "node")));
      return el("div", { className: "zone" }, heading, el("div", { className: "tiles", onkeydown: move }, buttons));
    }),
  );
  if (!nodes.length) $("map").append(el("p", { className: "empty" }, "No nodes yet. Choose New, or Import."));
  if (focused) focused.focus();
}

// Tab stops once in each zone, and the arrow keys move within it.
function move(event) {
  const buttons = [...event.currentTarget.children];
  const perRow = buttons.filter((button) => button.offsetTop === buttons[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
  const next = buttons[buttons.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  buttons.forEach((button) => (button.tabIndex = button === next ? 0 : -1));
  next.focus();
}
