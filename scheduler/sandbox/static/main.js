import { close, open, refreshDetail } from "./detail.js";
import { $, call, counted, el, link, notify, redraw } from "./dom.js";
import { edit } from "./editor.js";
import { drawMap } from "./map.js";
import { TEMPLATES } from "./templates.js";

const POLL_MILLISECONDS = 700;
const UNREACHABLE = "The sandbox does not answer. Has it stopped?";

const chips = (pods, count = pods.length) =>
  el(
    "div",
    { className: "chips" },
    pods.map((pod) => link({ kind: "Pod", ...pod }, open)),
    count > pods.length && el("small", {}, `and ${(count - pods.length).toLocaleString("en")} more`),
  );

async function refresh() {
  const query = $("search").value;
  const state = await call("GET", `page/state?q=${encodeURIComponent(query)}`);
  if (query !== $("search").value) return;
  const pending = state.pending.toLocaleString("en");
  $("totals").textContent = `${counted(state.nodes.length, "node")} · ${counted(state.placed, "pod")} placed · ${pending} pending`;
  drawMap(state.nodes, open);
  redraw($("found"), state.found, () => (state.found.length ? [el("h2", {}, "Pods found"), chips(state.found)] : []));
  redraw($("pending"), state.reasons, () => [
    state.reasons.length && el("h2", {}, "Pending"),
    ...state.reasons.map(({ message, count, pods }) => el("div", { className: "reason" }, el("p", {}, message), chips(pods, count))),
  ]);
}

async function poll() {
  try {
    if (!document.hidden) await Promise.all([refresh(), refreshDetail()]);
    if ($("notice").textContent === UNREACHABLE) notify("");
  } catch {
    notify(UNREACHABLE, true);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

async function busy(text, work) {
  notify(text);
  await work().then(() => notify(""), (error) => notify(error.message, true));
}

$("search").oninput = () => refresh().catch(() => {});
$("new").onclick = () => edit({ title: "New object", templates: TEMPLATES, save: (text) => call("POST", "page/objects", text) });
$("browse").onclick = () => open({ kind: "Deployment" });
$("configure").onclick = () =>
  busy("", async () => {
    const { yaml } = await call("GET", "page/configuration");
    edit({ title: "Configuration", text: yaml, save: (text) => call("POST", "api/v1/schedulerconfiguration?strict", text) });
  });
$("export").onclick = () => el("a", { href: "api/v1/export", download: "export.json" }).click();
$("import").onclick = () => $("file").click();
$("file").onchange = async () => {
  const [file] = $("file").files;
  // A snapshot or a manifest has a kind of its own; an export has only lists.
  const start = await file.slice(0, 4096).text();
  const isExport = /^(\s*\{\s*"|)(pods|nodes|pvs|pvcs|namespaces|priorityClasses|storageClasses|schedulerConfig)"?\s*:/m.test(start);
  await busy(`Importing ${file.name} …`, () => call("POST", isExport ? "api/v1/import" : "page/objects", file));
  $("file").value = "";
};
$("reset").onclick = () => {
  if (!confirm("Delete every object, and go back to the first nodes and configuration?")) return;
  close();
  busy("Resetting …", () => call("PUT", "api/v1/reset"));
};
document.onkeydown = (event) => {
  if ($("editor").open) return;
  if (event.key === "Escape") close();
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
};
poll();
