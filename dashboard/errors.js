// The error banner, and wrappers that show the failure of an action or of a periodic refresh in it.
import { ApiError } from "./api.js";

const POLL_MS = 2000;
const banner = /** @type {HTMLElement} */ (document.getElementById("errors"));

/** @param {string} message or "" to clear it */
export function showError(message) {
  banner.textContent = message;
  banner.hidden = !message;
}

/** @param {unknown} error @returns {string} the message that was shown */
export function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return "";
  if (error instanceof ApiError && error.status === 401) dispatchEvent(new Event("keyrefused"));
  const message = error instanceof TypeError ? `cannot reach the server: ${error.message}` : error.message;
  showError(message);
  return message;
}

/** Wraps an event handler: clears the banner, and shows any failure. @param {() => Promise<unknown>} action */
export const reportingErrors = (action) => () => {
  showError("");
  return action().catch(report);
};

/**
 * Calls `refresh` periodically while the tab is visible. An error that it showed is cleared once it succeeds.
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
