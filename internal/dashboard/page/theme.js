// Lets the viewer override the system's light or dark mode.

import { byId } from "./dom.js";
import { drawMap } from "./map.js";

const themes = ["auto", "light", "dark"];
const storageKey = "slipway-theme";

// A browser may forbid storage. The choice then lasts until the page is left.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

function apply(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
  drawMap();
}

byId("theme").addEventListener("click", () => {
  const next = themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length];
  withStorage((storage) => storage.setItem(storageKey, next));
  apply(next);
});

apply(themes.find((theme) => theme === withStorage((storage) => storage.getItem(storageKey))) ?? "auto");
