// The cards below the nodes.

import { day, moment, span } from "./clock.js";
import { byId, h, update } from "./dom.js";
import { badge, count, line, mark, meter, number, prose, row, table } from "./parts.js";

// A list shows so many items until it is opened.
const folded = 8;
const opened = new Set();
let shown;

export function showSections(view) {
  shown = view;
  plan(view);
  queue("reboots", "Reboot queue", "reboot-queue", view.reboots);
  queue("repairs", "Repair queue", "repair-queue", view.repairs);
  history(view.history ?? []);
  etcd(view.etcd);
  rollouts(view.rollouts);
  certificates(view.certificates.rows ?? [], view.rollouts.silent);
}

export function clearSections() {
  shown = undefined;
  for (const section of document.querySelectorAll(".columns section")) update(section);
}

document.querySelector(".columns").addEventListener("click", (event) => {
  const id = event.target.closest("button.fold")?.closest("section").id;
  if (!id) return;
  if (!opened.delete(id)) opened.add(id);
  showSections(shown);
});

function card(id, title, aside, ...body) {
  update(byId(id), h("div.head", h("h2", { id: `${id}-title` }, title), h("div.aside", aside)), body);
}

function list(id, items, render) {
  const open = opened.has(id);
  return items.length > 0 && [
    h("ul.items", { "data-key": "items" }, (open ? items : items.slice(0, folded)).map(render)),
    items.length > folded && h("button.fold", { type: "button", "data-key": "fold", "aria-expanded": String(open) },
      open ? "Show fewer" : `Show ${items.length - folded} more`),
  ];
}

const remark = (text) => h("p.remark", prose(text));

function plan({ plan: { counts = [], items = [], omitted, behind }, observed }) {
  const aside = counts.map(({ tone, label, count: n }) => badge({ tone, label: `${number(n)} ${label.toLowerCase()}` }));
  card("plan", "Plan", items.length ? aside : h("span.quiet", observed && !behind ? "Nothing to do: the cluster is as its file says" : "Unknown"),
    list("plan", items, planItem),
    omitted && remark(`And ${number(omitted)} more. \`ckecli plan\` lists them.`));
}

export function planItem(item) {
  return h("li", { "data-key": item.id }, badge(item), h("div",
    h("p", h("strong", item.summary), item.alike && h("span.quiet", ` and ${number(item.alike)} more like it`)),
    line("quiet", [item.reason, item.waitsFor && `waits for ${item.waitsFor}`, item.step && `step: ${item.step}`].filter(Boolean).join(" · ")),
    line("cost", item.cost), line("error", item.error)));
}

function queue(id, title, command, { disabled, open, entries = [], omitted }) {
  const aside = [disabled && badge({ tone: "warn", label: "Disabled" }), h("span.quiet", entries.length ? `${number(open)} open` : "Empty")];
  card(id, title, aside,
    list(id, entries, (entry) => h("li", { "data-key": entry.index }, badge(entry),
      h("div", h("p", h("strong", entry.name), h("span.quiet", ` entry ${entry.index}`, entry.work && ` · ${entry.work}`)),
        line(entry.tone === "bad" ? "error" : "quiet", entry.reason)),
      h("span.when", entry.since && moment(entry.since)))),
    omitted && remark(`And ${number(omitted)} more. \`ckecli ${command} list\` lists them.`));
}

function history(records) {
  card("history", "History", h("span.quiet", records.length ? "Newest first" : "Nothing has been done yet"),
    list("history", records, (record) => h("li.brief", { "data-key": record.id }, badge(record),
      h("div", h("p", record.summary, record.reason && h("span.quiet", " · ", prose(record.reason))), line("error", record.error)),
      h("span.when", record.ended && h("span.took", `took ${took(record)} · `), moment(record.began)))));
}

function took({ began, ended }) {
  const milliseconds = Date.parse(ended) - Date.parse(began);
  return milliseconds < 10000 ? `${(milliseconds / 1000).toFixed(1)} s` : span(milliseconds);
}

function etcd(status) {
  card("etcd", "etcd", badge(status),
    status.members && table(["Member", "Role", "Version", "State"], status.members.map((m, i) =>
      row(i, m.name, m.role, m.version || "–", [badge(m), line("quiet", m.message)]))),
    status.message && remark(status.message));
}

function rollouts({ changes, services, silent }) {
  card("rollouts", "Rollouts", !services && h("span.quiet", "No service is known"),
    changes && h("ul.changes", { "data-key": "changes" }, changes.map((change) =>
      h(`li.${change.tone}`, mark(change.tone), h("div",
        h("p", h("strong", change.label)), line("quiet", change.detail), change.total && meter(change.done, change.total))))),
    services && table(["Service", "Version", "Nodes done", "State"], services.map((s) =>
      row(s.name, s.name, h("span.version", { title: s.versions }, s.versions || "–"), meter(s.done, s.total), badge(s)))),
    uncounted(silent));
}

const uncounted = (silent) => silent && remark(`Not counted: ${count(silent, "node that does", "nodes that do")} not answer.`);

function certificates(rows, silent) {
  card("certificates", "Certificates", !rows.length && h("span.quiet", "None yet"), rows.length > 0 && certificateTable(rows), uncounted(silent));
}

export function certificateTable(rows) {
  return table(["Certificate", "Expires", "State"], rows.map((c) => row(c.name,
    [c.name, line("quiet", c.note)],
    c.expires ? [h("span.whole", day(c.expires)), " ", h("span.quiet", moment(c.expires)), c.renewAt && h("p.quiet", "renewal ", moment(c.renewAt))] : "–",
    badge(c))));
}
