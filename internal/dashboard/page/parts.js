// The small pieces that all sections share.

import { h, svg } from "./dom.js";

// Each tone has a shape of its own, so that none depends on colour: an outline, and a sign within it.
const circle = "M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1z";
const shapes = {
  ok: [circle, "m4.9 8.3 2.1 2.1 4.1-4.6"],
  bad: ["M5 .8h6L15.2 5v6L11 15.2H5L.8 11V5z", "m5.5 5.5 5 5m0-5-5 5"],
  warn: ["M8 1.2 15.4 14.4H.6z", "M8 6.2v3.4m0 2.4v.1"],
  busy: [circle, "m4.9 5.5 2.5 2.5-2.5 2.5m3.9-5L11.3 8l-2.5 2.5"],
  unknown: [circle, "M6.2 6.4a1.85 1.85 0 1 1 2.7 1.6c-.6.3-.9.6-.9 1.1m0 2.3v.1"],
  idle: [circle, "M5.5 8h5"],
};

const toneWords = { ok: "Fine", bad: "Problem", warn: "Warning", busy: "In progress", unknown: "Unknown", idle: "Note" };

export function icon(tone) {
  const [outline, sign] = shapes[tone] ?? shapes.unknown;
  return svg("svg", { class: `icon ${tone}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { class: "outline", d: outline }), svg("path", { class: "sign", d: sign }));
}

export const unseen = (text) => h("span.unseen", text);

// mark is an icon for where no label says the same.
export const mark = (tone) => [icon(tone), unseen(`${toneWords[tone]}: `)];

export const badge = ({ tone, label }) => h(`span.badge.${tone}`, icon(tone), h("span", label));

export const number = (n) => n.toLocaleString("en-US");

export const count = (n, one, many) => `${number(n)} ${n === 1 ? one : many}`;

// prose sets what stands between backticks as code.
export function prose(text = "") {
  const pieces = text.split("`");
  return pieces.length % 2 ? pieces.map((piece, i) => (i % 2 ? h("code", piece) : piece)) : [text];
}

export const line = (kind, text) => text && h(`p.${kind}`, prose(text));

export const meter = (done, total) =>
  h("span.meter", h("progress", { value: done, max: total || 1, "aria-hidden": "true" }), h("span", `${number(done)}/${number(total)}`));

export function table(titles, rows) {
  return h("table.list", h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title)))), h("tbody", rows));
}

export const row = (key, first, ...cells) =>
  h("tr", { "data-key": key }, h("th", { scope: "row" }, first), cells.map((cell) => h("td", cell)));
