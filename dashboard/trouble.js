// Doing things that can fail, and telling the user when they do.
import { ApiError } from "./api.js";

const POLL_MS = 2000;
const banner = /** @type {HTMLElement} */ (document.getElementById("trouble"));

/** @param {string} message or "" to clear it */
export function complain(message) {
  banner.textContent = message;
  banner.hidden = !message;
}

/** @param {unknown} error @returns {string} what was said */
export function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return "";
  if (error instanceof ApiError && error.status === 401) dispatchEvent(new Event("keyrefused"));
  const message = error instanceof TypeError ? `cannot reach the server: ${error.message}` : error.message;
  complain(message);
  return message;
}

/** For what the user asked for. @param {() => Promise<unknown>} action */
export const attempt = (action) => () => {
  complain("");
  return action().catch(report);
};

/**
 * Calls `refresh` now and then, while the tab can be seen. It takes back its complaint once it works again.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} refresh
 */
export async function keepFresh(signal, refresh) {
  let complaint = "";
  while (!signal.aborted) {
    try {
      await refresh();
      if (complaint && banner.textContent === complaint) complain("");
    } catch (error) {
      complaint = report(error);
    }
    do await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    while (document.hidden && !signal.aborted);
  }
}
