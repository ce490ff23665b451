// The nodes and their services. Only one page of rows is in the document, however many nodes there are.

import { openDetail } from "./detail.js";
import { byId, h, update } from "./dom.js";
import { drawMap } from "./map.js";
import { badge, count, icon, number, unseen } from "./parts.js";

const pageSize = 20;
const urgency = { bad: 0, warn: 1, unknown: 2, busy: 3, idle: 4, ok: 5 };
const filters = {
  "All": () => true,
  "Not well": (row) => urgency[row.tone] <= urgency.unknown,
  "Changing": (row) => row.tone === "busy" || /[pc]/.test(row.cells ?? ""),
  "Control planes": (row) => row.controlPlane,
  "Workers": (row) => !row.controlPlane,
};

let nodes = { rows: [], columns: [], legend: {} };
let matches = [];
let filter = "All";
let page = 0;
// The cursor is the grid's one tab stop. It names a node, since rows change places.
const cursor = { address: undefined, column: 0 };

const element = byId("grid");
const width = () => nodes.columns.length + 2;
const cursorRow = () => matches.findIndex((row) => row.address === cursor.address);

export function showNodes({ rows = [], columns = [], legend = {} }) {
  nodes = { rows, columns, legend };
  select();
}

export function clearNodes() {
  byId("search").value = "";
  update(byId("matches"));
  showNodes({});
}

function select() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = (row) => {
    const text = `${row.name} ${row.address} ${row.label} ${row.note ?? ""} ${row.version ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const searched = words.length ? nodes.rows.filter(found) : nodes.rows;
  matches = searched.filter(filters[filter]);
  matches.sort((a, b) => urgency[a.tone] - urgency[b.tone] || Boolean(b.controlPlane) - Boolean(a.controlPlane));

  update(byId("filters"), Object.entries(filters).map(([name, keeps]) =>
    h("button", { type: "button", value: name, "aria-pressed": String(name === filter) },
      name, " ", h("span.tally", number(searched.filter(keeps).length)))));
  drawMap(nodes.rows.length > pageSize ? nodes.rows : [], new Set(matches));
  render();
}

// narrow follows a change of the search or the filter.
function narrow() {
  page = 0;
  select();
  update(byId("matches"), count(matches.length, "node matches", "nodes match"));
}

function render() {
  const focused = element.contains(document.activeElement);
  const inUse = focused || byId("detail").open;
  if (inUse && cursorRow() >= 0) page = Math.floor(cursorRow() / pageSize);
  page = Math.max(0, Math.min(page, Math.ceil(matches.length / pageSize) - 1));
  const first = page * pageSize;
  const rows = matches.slice(first, first + pageSize);
  if (!rows.some((row) => row.address === cursor.address)) cursor.address = rows[0]?.address;
  cursor.column = Math.min(cursor.column, width() - 1);

  element.setAttribute("aria-rowcount", matches.length + 1);
  update(element,
    h("thead", h("tr", { "aria-rowindex": 1 }, h("th.name", { scope: "col" }, "Node"), h("th.state", { scope: "col" }, "State"),
      nodes.columns.map(({ name, title }) => h("th.service", { scope: "col", title: name, "aria-label": name }, title)))),
    h("tbody", rows.map((row, i) => nodeRow(row, first + i)),
      !rows.length && h("tr", { "data-key": "" }, h("td.remark", { colspan: width() }, "No node matches."))));
  if (focused) cursorCell()?.focus({ preventScroll: true });

  const letters = new Set(rows.flatMap((row) => [...row.cells ?? ""]));
  update(byId("legend"), Object.keys(nodes.legend).filter((letter) => letter !== "-" && letters.has(letter))
    .map((letter) => h("li", icon(nodes.legend[letter].tone), nodes.legend[letter].label)));
  const turn = (label, by, possible) => h("button", { type: "button", value: by, "aria-disabled": String(!possible) }, label);
  update(byId("pager"), matches.length > pageSize && [
    h("span", `${number(first + 1)}–${number(first + rows.length)} of ${number(matches.length)}`),
    turn("Previous", -1, page > 0), turn("Next", 1, first + pageSize < matches.length),
  ]);
}

function nodeRow(row, index) {
  const stop = (column) => (row.address === cursor.address && column === cursor.column ? 0 : -1);
  return h(`tr.${row.tone}`, { "data-key": row.address, "aria-rowindex": index + 2 },
    h("th.name", { scope: "row", tabindex: stop(0), title: row.name }, h("div",
      h("strong", row.name), " ", row.name !== row.address && h("span.address", row.address), " ",
      row.controlPlane && h("span.tag", { title: "Control plane" }, h("span", { "aria-hidden": "true" }, "CP"), unseen("control plane")))),
    h("td.state", { tabindex: stop(1), title: row.note }, h("div", badge(row), " ", h("span.quiet", row.note ?? row.version))),
    [...row.cells ?? ""].map((letter, i) => {
      const { tone, label } = nodes.legend[letter];
      return h("td.service", { tabindex: stop(i + 2), title: `${nodes.columns[i].name}: ${label}`, "aria-label": label }, letter !== "-" && icon(tone));
    }));
}

const cursorCell = () => element.querySelector('[tabindex="0"]');

function moveTo(row, column) {
  cursor.address = matches[Math.max(0, Math.min(row, matches.length - 1))].address;
  cursor.column = Math.max(0, Math.min(column, width() - 1));
  render();
  cursorCell().scrollIntoView({ block: "nearest", inline: "nearest" });
}

function open() {
  openDetail(matches[cursorRow()], () => cursorCell()?.focus());
}

element.addEventListener("keydown", (event) => {
  const row = cursorRow();
  const { column } = cursor;
  const far = event.ctrlKey || event.metaKey;
  const target = {
    ArrowUp: [row - 1, column], ArrowDown: [row + 1, column], ArrowLeft: [row, column - 1], ArrowRight: [row, column + 1],
    PageUp: [row - pageSize, column], PageDown: [row + pageSize, column],
    Home: [far ? 0 : row, 0], End: [far ? Infinity : row, Infinity],
  }[event.key];
  if (row < 0 || event.altKey || (far && event.key !== "Home" && event.key !== "End")) return;
  if (target) moveTo(...target);
  else if (event.key === "Enter" || event.key === " ") open();
  else return;
  event.preventDefault();
});

// A mouse or a screen reader may put the focus on any cell.
element.addEventListener("focusin", ({ target }) => {
  if (!target.matches('[tabindex="-1"]')) return;
  Object.assign(cursor, { address: target.parentElement.dataset.key, column: target.cellIndex });
  render();
});

element.addEventListener("click", (event) => {
  const cell = event.target.closest("tbody [tabindex]");
  if (!cell || !getSelection().isCollapsed) return;
  cell.focus();
  open();
});

byId("filters").addEventListener("click", (event) => {
  filter = event.target.closest("button")?.value ?? filter;
  narrow();
});

byId("pager").addEventListener("click", (event) => {
  page += Number(event.target.closest("button")?.value ?? 0);
  event.target.closest("button")?.focus(); // Safari leaves it in the grid, which would turn the page back.
  render();
});

byId("search").addEventListener("input", narrow);

byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  cursorCell()?.focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || event.target === byId("search") || byId("detail").open) return;
  event.preventDefault();
  byId("search").focus();
});
