// The YAML editor. A refusal is shown under the text, which stays, with the line that it names selected.
import { $, el } from "./dom.js";

export function edit({ title, text, templates, save }) {
  $("editor-title").textContent = title;
  $("problem").textContent = "";
  $("template").hidden = !templates;
  $("template").replaceChildren(...Object.keys(templates ?? {}).map((name) => el("option", {}, name)));
  $("template").onchange = () => ($("text").value = templates[$("template").value]);
  $("text").value = text ?? Object.values(templates)[0];
  $("text").onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && $("apply").click();
  $("apply").onclick = async () => {
    $("apply").disabled = true;
    try {
      await save($("text").value);
      $("editor").close();
    } catch (error) {
      $("problem").textContent = error.message;
      selectLine(error.message);
    } finally {
      $("apply").disabled = false;
    }
  };
  $("editor").showModal();
  $("text").setSelectionRange(0, 0);
  $("text").focus();
  $("text").scrollTop = 0;
}

function selectLine(message) {
  const area = $("text");
  const lines = area.value.split("\n");
  const word = message.match(/'([^']+)'|(\w+): unknown key|unknown field "(?:[^"]*\.)?([^".]+)"/)?.slice(1).find(Boolean);
  const number = message.match(/line (\d+)/)?.[1];
  const index = number ? number - 1 : lines.findIndex((line) => word && line.includes(word));
  area.focus();
  if (!(index in lines)) return;
  const start = lines.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
  area.setSelectionRange(start, start + lines[index].length);
  area.scrollTop = (index / lines.length) * area.scrollHeight - area.clientHeight / 2;
}
