// A picture of a whole fleet, a mark for each node in the order of the cluster file. The grid tells the same in words.

import { openDetail } from "./detail.js";
import { byId, printable } from "./dom.js";
import { number } from "./parts.js";

const wantedHeight = 190;
const canvas = byId("map");
let rows = [];
let matches = new Set();
let pitch = 1;
let across = 1;

// As with the icons, each tone has its shape. Trouble overflows its place, so that one node in thousands shows.
const shapes = {
  ok: (c, x, y, r) => c.fillRect(x - r, y - r, 2 * r, 2 * r),
  idle: (c, x, y, r) => c.fillRect(x - r, y - r / 3, 2 * r, r * 2 / 3),
  unknown: (c, x, y, r) => c.strokeRect(x - r + 0.5, y - r + 0.5, 2 * r - 1, 2 * r - 1),
  busy: (c, x, y, r) => c.fill(new Path2D(`M${x - r - 1} ${y}a${r + 1} ${r + 1} 0 1 1 0 .01z`)),
  warn: (c, x, y, r) => c.fill(new Path2D(`M${x} ${y - r - 2}l${r + 2} ${2 * r + 3}h${-2 * r - 4}z`)),
  bad: (c, x, y, r) => c.fill(new Path2D(`M${x} ${y - r - 3}l${r + 3} ${r + 3}l${-r - 3} ${r + 3}l${-r - 3} ${-r - 3}z`)),
};
const faintness = { ok: 0.35, idle: 0.55 };
const margin = 3;

export function drawMap(all = rows, matching = matches) {
  rows = all;
  matches = matching;
  byId("fleet").hidden = !rows.length;
  const width = canvas.clientWidth;
  if (!width) {
    canvas.width = 0;
    canvas.removeAttribute("aria-label");
    canvas.removeAttribute("title");
    return;
  }
  pitch = Math.max(4, Math.min(18, Math.floor(Math.sqrt(width * wantedHeight / rows.length))));
  across = Math.max(1, Math.floor((width - 2 * margin) / pitch));
  const height = Math.ceil(rows.length / across) * pitch + 2 * margin;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.height = `${height}px`;

  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const radius = (pitch - (pitch > 9 ? 3 : 1)) / 2;
  const tones = rows.map((row) => (row.tone === "ok" && row.cells?.includes("p") ? "idle" : row.tone));
  for (const [tone, shape] of Object.entries(shapes)) {
    canvas.dataset.tone = tone; // The style sheet knows its colour in this theme.
    context.fillStyle = context.strokeStyle = getComputedStyle(canvas).color;
    rows.forEach((row, i) => {
      if (tones[i] !== tone) return;
      context.globalAlpha = (faintness[tone] ?? 1) * (matches.has(row) ? 1 : 0.25);
      shape(context, margin + (i % across) * pitch + radius, margin + Math.floor(i / across) * pitch + radius, radius);
    });
  }
  const labels = new Map();
  for (const { label } of rows) labels.set(label, (labels.get(label) ?? 0) + 1);
  canvas.setAttribute("aria-label", `Map of all nodes: ${[...labels].map(([label, n]) => `${number(n)} ${label}`).join(", ")}`);
}

function rowAt({ offsetX, offsetY }) {
  // A scroll bar that came after the drawing has squeezed it.
  const x = offsetX * canvas.width / devicePixelRatio / canvas.clientWidth;
  const column = Math.floor((x - margin) / pitch);
  return column >= 0 && column < across ? rows[Math.floor((offsetY - margin) / pitch) * across + column] : undefined;
}

canvas.addEventListener("mousemove", (event) => {
  const row = rowAt(event);
  canvas.title = row ? printable(`${row.name}: ${row.label}`) : "";
});

canvas.addEventListener("click", (event) => {
  if (rowAt(event)) openDetail(rowAt(event));
});

addEventListener("resize", () => drawMap());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawMap());
