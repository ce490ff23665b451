// Tells times by the daemon's clock, so that a wrong one in the browser cannot make a status look fresh.

import { h } from "./dom.js";

let offset = 0;

export const now = () => Date.now() + offset;

export function setClock(daemonNow) {
  if (daemonNow) offset = daemonNow - Date.now();
}

export function span(milliseconds) {
  const seconds = Math.abs(milliseconds) / 1000;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  if (seconds < 3 * 365 * 86400) return `${Math.floor(seconds / 86400)} days`;
  return `${Math.round(seconds / 86400 / 365.25)} years`;
}

function distance(at) {
  const ahead = at - now();
  return ahead > 1000 ? `in ${span(ahead)}` : `${span(Math.min(ahead, 0))} ago`;
}

export const day = (at) => new Date(at).toISOString().slice(0, 10);

// moment is a time as its distance from now, which tick keeps current.
export function moment(at) {
  if (!at) return "–";
  const exact = new Date(at).toISOString();
  return h("time", { datetime: exact, title: `${day(at)} ${exact.slice(11, 19)} UTC` }, distance(Date.parse(exact)));
}

export function tick() {
  for (const time of document.querySelectorAll("time")) {
    const text = distance(Date.parse(time.dateTime));
    if (time.firstChild.data !== text) time.firstChild.data = text;
  }
}
