// The top of the page: the verdict, what is wrong, the conditions and the key figures.

import { moment } from "./clock.js";
import { byId, h, update } from "./dom.js";
import { badge, icon, line, mark, number, prose } from "./parts.js";

export function showSummary(view, verdict) {
  byId("verdict").dataset.tone = verdict.tone;
  update(byId("verdict"),
    h("div.headline", { "data-key": "headline" }, icon(verdict.tone), h("div", h("h2", verdict.label), line("quiet", verdict.detail))),
    verdict.findings && h("ul.findings.observed", { "data-key": "findings", "aria-label": "Findings" },
      verdict.findings.map(finding),
      verdict.omitted && h("li.quiet", `and ${number(verdict.omitted)} more below`)),
    view.conditions && h("ul.conditions.observed", { "data-key": "conditions", "aria-label": "Conditions" }, view.conditions.map(condition)));
  update(byId("tiles"), view.tiles.map(tile));
}

function finding({ tone, label, detail, section }) {
  return h("li", { "data-key": label }, mark(tone),
    h("p", section ? h("a", { href: `#${section}` }, label) : h("strong", label), " ", h("span.quiet", prose(detail))));
}

function condition({ tone, label, type, reason, message, since }) {
  return h("li",
    h("p.title", h("strong", type), " ", badge({ tone, label })),
    h("p.quiet", reason, since && [" · ", moment(since)]),
    message && h("p.message", { title: message }, prose(message)));
}

function tile({ title, tone, value, at, note, section }) {
  return h("li", h(`${section ? "a" : "div"}.card.tile.${tone}`, { href: section && `#${section}` },
    h("span.title", mark(tone), title), " ", h("span.value", at ? moment(at) : value), " ", h("span.quiet", { title: note }, note)));
}
