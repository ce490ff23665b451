// Polls the daemon, and decides what the page may claim: the view, the view marked as old, or nothing.

import { ask } from "./api.js";
import { moment, now, setClock, tick } from "./clock.js";
import { closeDetail, refreshDetail, warnDetail } from "./detail.js";
import { byId, h, printable, update } from "./dom.js";
import { clearNodes, showNodes } from "./grid.js";
import { badge, icon, line } from "./parts.js";
import { clearSections, showSections } from "./sections.js";
import { showSummary } from "./summary.js";
import "./theme.js";

const pollPause = 2000;
// After so long without an answer the page is not live, whatever the cause: the machine may have slept.
const longestSilence = 12000;

const silence = { tone: "unknown", label: "The connection is lost", detail: "The daemon does not answer, so the cluster's health is unknown. This page keeps trying." };

let view;
let tag;
let heardAt;
let passedAt;
// fault stands in for the verdict while the daemon gives no view.
let fault;
// refusal is 401 or 403 while the viewer is not let in.
let refusal;
let polling = false;
let timer;

async function poll() {
  if (polling) return;
  clearTimeout(timer);
  polling = true;
  try {
    take(await ask("api/view", tag));
  } catch (error) {
    tag = view = undefined;
    fault = { tone: "unknown", label: "This page cannot show the daemon's answer", detail: "The daemon may have been upgraded. Reload the page." };
    show();
    throw error;
  } finally {
    polling = false;
    if (!refusal) timer = setTimeout(poll, pollPause);
  }
}

function take({ status, headers, body }) {
  if (status === 401 || status === 403) return;
  if (status !== 200 && status !== 304) {
    fault = status ? { tone: "unknown", label: "The daemon cannot give the status", detail: `It answers ${status}: ${body}` } : silence;
    show();
    return;
  }
  const changed = status === 200 || fault;
  setClock(Number(headers.get("Slipway-Now")));
  passedAt = Number(headers.get("Slipway-Passed-At"));
  heardAt = now();
  fault = refusal = undefined;
  if (status === 200) {
    view = body;
    tag = headers.get("ETag");
  }
  if (changed) show();
  else showPulse();
  refreshDetail(); // It has more than the view, so it may change alone.
}

function show() {
  const board = Boolean(view && !view.empty);
  const verdict = refusal ? refused() : fault ?? view.verdict;
  const old = board && (fault || view.stale);
  document.body.classList.toggle("old", Boolean(old));
  byId("board").hidden = !board;
  byId("notice").hidden = board;
  byId("session").hidden = Boolean(refusal);
  byId("outdated").hidden = !old;
  const from = fault && !view?.stale ? heardAt : passedAt;
  update(byId("outdated"), old && [icon("warn"), h("p", h("strong", `${verdict.label}.`), " What you see is from ", from ? moment(from) : "an unknown time", ".")]);
  warnDetail(old ? `${verdict.label}. This may no longer be true.` : "");
  update(byId("cluster"), board ? [view.cluster || "Cluster", " ", h("span.quiet", `generation ${view.generation}`)] : "Dashboard");
  update(byId("announcer"), verdict.label);
  document.title = printable([verdict.label, board && view.cluster, "Slipway"].filter(Boolean).join(" · "));
  showPulse();
  if (board) {
    update(byId("notice"));
    showSummary(view, verdict);
    showNodes(view.grid);
    showSections(view);
  } else {
    clearBoard();
    update(byId("notice"), icon(verdict.tone), h("h2", verdict.label), verdict === view?.verdict ? firstSteps() : verdict.steps ?? line("quiet", verdict.detail));
  }
}

function clearBoard() {
  closeDetail();
  clearNodes();
  clearSections();
  update(byId("verdict"));
  update(byId("tiles"));
}

function showPulse() {
  if (refusal || fault || !view) {
    update(byId("pulse"), !refusal && badge({ tone: "warn", label: "Not live" }));
    return;
  }
  update(byId("pulse"),
    h("span.quiet", view.leader ? ["Led by ", view.leader, passedAt > 0 && [" · last pass ", moment(passedAt)]] : "No leader"),
    !view.empty && h("a", { href: "#verdict", "data-key": "verdict" }, badge({ tone: view.verdict.tone, label: brief[view.verdict.tone] })));
}

// The bar stays in sight, so the verdict does too.
const brief = { ok: "Healthy", busy: "Changing", warn: "Warnings", bad: "Failing", unknown: "Unknown" };

function firstSteps() {
  return [
    line("quiet", "This daemon runs, and its store holds no cluster. Describe your machines and apply the file, and this page will follow."),
    h("pre", "ckecli init --help\nckecli apply cluster.yml"),
    line("quiet", "If you expected a cluster here, check which store the daemon's `config.yml` names."),
  ];
}

function refused() {
  return {
    tone: "unknown", label: refusal === 401 ? "You are not logged in" : "You may not see this dashboard",
    steps: [
      line("quiet", "To log in again, run this on the daemon's host, and open the link that it prints:"),
      h("pre", "sudo ckecli dashboard"),
      h("p.quiet", "Or ", h("a", { href: "login" }, "log in with a token of the cluster"), "."),
    ],
  };
}

addEventListener("refused", ({ detail: status }) => {
  refusal = status;
  view = tag = fault = undefined;
  show();
});

function watch() {
  if (document.hidden) return; // Its timers are slowed on purpose.
  if (view && !fault && Math.abs(now() - heardAt) > longestSilence) {
    fault = silence;
    show();
  }
  tick();
}

// After a refusal only these ask again, since the viewer may have logged in in another tab.
for (const event of ["visibilitychange", "focus", "online"]) {
  addEventListener(event, () => {
    watch();
    if (!document.hidden) poll();
  });
}

setInterval(watch, 1000);
poll();
