// One node, in a dialog that follows the cluster while it is open.

import { ask } from "./api.js";
import { byId, h, update } from "./dom.js";
import { badge, line, row, table } from "./parts.js";
import { certificateTable, planItem } from "./sections.js";

const dialog = byId("detail");
// node is the grid's row until the rest arrives, and undefined while the dialog is closed.
let node;
let trouble = "";
let warning = "";
let asked = 0;
let answered = 0;
let afterwards;

export function openDetail(gridRow, onClose) {
  node = gridRow;
  trouble = "";
  answered = asked; // Those still on their way are about another node.
  afterwards = onClose;
  render();
  dialog.showModal();
  refreshDetail();
}

export function closeDetail() {
  node = undefined;
  dialog.close();
  update(dialog);
}

// warnDetail repeats the page's warning that its data is old, which the dialog covers.
export function warnDetail(text) {
  warning = text;
  if (node) render();
}

export async function refreshDetail() {
  if (!node) return;
  const turn = ++asked;
  const { status, body } = await ask(`api/node?address=${encodeURIComponent(node.address)}`);
  // A slow answer counts even if a later request is out, or on a slow line none ever would.
  if (turn <= answered || !node) return;
  answered = turn;
  if (status === 200) node = body;
  else node = { name: node.name, address: node.address, controlPlane: node.controlPlane, tone: "unknown", label: "Unknown" };
  trouble = { 200: "", 404: "This node is no longer in the cluster." }[status] ?? "Its details cannot be read now.";
  render();
}

function render() {
  const part = (title, content) => content && h("section", { "data-key": title }, h("h3", title), content);
  update(dialog, h("div.sheet",
    h("div.head", { "data-key": "head" },
      h("div", h("h2", { id: "detail-title" }, node.name), h("p.quiet", `${node.address} · ${node.controlPlane ? "control plane" : "worker"}`)),
      h("button", { type: "button", autofocus: true }, "Close")),
    warning && h("p.warning", { "data-key": "warning" }, warning),
    h("section", { "data-key": "state" }, h("p.state", badge(node)), line(node.tone === "bad" ? "error" : "quiet", trouble || node.note),
      node.checks && h("dl.checks", node.checks.map((check) => h("div", h("dt", check.name), h("dd", badge(check)))))),
    part("Plan", node.plan && h("ul.items", node.plan.map(planItem))),
    part("Services", node.services && table(["Service", "Version", "Generation", "State"], node.services.map((s) =>
      row(s.name, s.name, h("span.version", { title: s.version }, s.version || "–"), s.generation || "–", [badge(s), line("quiet", s.message)])))),
    part("Certificates", node.certificates && certificateTable(node.certificates)),
    part("Labels", node.labels && h("ul.labels", Object.entries(node.labels).map(([key, value]) => h("li", h("code", `${key}=${value}`)))))));
}

dialog.addEventListener("click", ({ target }) => {
  if (target === dialog || target.closest("button")) dialog.close();
});

dialog.addEventListener("close", () => {
  if (dialog.open) return; // The event is late, and another node has been opened.
  closeDetail();
  if (document.activeElement === document.body) afterwards?.(); // Otherwise the focus is back, or has moved on.
});
