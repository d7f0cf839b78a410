// Formats sizes, durations, times and states for display.
import { styled } from "./dom.js";

const GOOD = new Set(["ok", "running", "up"]);
const NEUTRAL = new Set(["stopped", "paused", "cancelled", "starting"]);

/** An outcome or a state, in its colour. @param {string} word */
export const stateLabel = (word) =>
  styled(GOOD.has(word) ? "good" : NEUTRAL.has(word) ? "faint" : "bad", word.replace("_", " "));

/** @param {number} number */
const short = (number) => (number < 10 ? number.toFixed(1) : Math.round(number).toLocaleString());

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${power ? short(bytes / 1024 ** power) : bytes} ${units[power]}`;
}

/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${short(ms)} ms` : `${short(ms / 1000)} s`);

/** With its date, unless that is today. @param {string} time in RFC 3339 */
export function localTime(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString()
    : date.toLocaleString();
}
