// Doing things that can fail, and telling the user when they do.
import { ApiError } from "./api.js";

const POLL_MS = 2000;
const banner = /** @type {HTMLElement} */ (document.getElementById("errors"));

/** @param {string} message or "" to clear it */
export function showError(message) {
  banner.textContent = message;
  banner.hidden = !message;
}

/** @param {unknown} error @returns {string} what was said */
export function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return "";
  if (error instanceof ApiError && error.status === 401) dispatchEvent(new Event("keyrefused"));
  const message = error instanceof TypeError ? `cannot reach the server: ${error.message}` : error.message;
  showError(message);
  return message;
}

/** For what the user asked for. @param {() => Promise<unknown>} action */
export const reportingErrors = (action) => () => {
  showError("");
  return action().catch(report);
};

/**
 * Calls `refresh` now and then, while the tab can be seen. It takes back its shownError once it works again.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} refresh
 */
export async function keepRefreshing(signal, refresh) {
  let shownError = "";
  while (!signal.aborted) {
    try {
      await refresh();
      if (shownError && banner.textContent === shownError) showError("");
    } catch (error) {
      shownError = report(error);
    }
    do await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    while (document.hidden && !signal.aborted);
  }
}
