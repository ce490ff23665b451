// Asks the daemon. All addresses are relative, so the page works wherever it is mounted.

// patience is above the daemon's own for the store.
const patience = 9000;

// ask returns {status, headers, body}, in which status is 0 if no answer came, and body is the error's text unless it is 200.
export async function ask(path, tag) {
  try {
    const response = await fetch(path, {
      headers: tag ? { "If-None-Match": tag } : {}, cache: "no-store", redirect: "error", signal: AbortSignal.timeout(patience),
    });
    const { status, headers } = response;
    if (status === 401 || status === 403) dispatchEvent(new CustomEvent("refused", { detail: status }));
    if (status === 200) return { status, headers, body: await response.json() };
    const isJSON = status !== 304 && headers.get("Content-Type")?.startsWith("application/json");
    return { status, headers, body: String(isJSON ? (await response.json()).error : await response.text()).slice(0, 600).trim() };
  } catch {
    return { status: 0 };
  }
}
