// Every name, label and message reaches the page through here, as a text node.
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

export const $ = (id) => document.getElementById(id);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const byName = new Intl.Collator("en", { numeric: true }).compare;

// Redraws only when the data has changed, and then puts the focus back on the control that had it.
export function redraw(container, data, draw) {
  const version = JSON.stringify(data);
  if (container.drawn === version) return;
  container.drawn = version;
  const focused = container.contains(document.activeElement) && document.activeElement.name;
  container.replaceChildren(...draw().flat().filter(Boolean));
  if (focused) [...container.querySelectorAll("[name]")].find((each) => each.name === focused)?.focus();
}

export async function call(method, path, body) {
  const response = await fetch(path, { method, body });
  const text = await response.text();
  if (!response.ok) throw new Error(text.startsWith("{") ? JSON.parse(text).detail : text);
  return text ? JSON.parse(text) : null;
}

export function pathOf({ kind, name, namespace = "" }) {
  return `page/objects/${kind}/${encodeURIComponent(name)}?namespace=${encodeURIComponent(namespace)}`;
}

export function notify(text, isError = false) {
  Object.assign($("notice"), { textContent: text, hidden: !text, className: isError ? "error" : "" });
}

export function link(subject, open) {
  const { kind, name, namespace } = subject;
  const title = namespace && namespace !== "default" ? `${namespace}/${name}` : name;
  return el("button", { className: "chip", name: `${kind} ${title}`, onclick: () => open(subject) }, title);
}
