// A run's result. Of rich output it shows only raster pictures and text, so HTML and SVG appear as their source.
import { block, element, present, styled, table } from "./dom.js";
import { duration, size, stateLabel } from "./format.js";

/**
 * @typedef {{backend: string | null, method: string, outcome: string, detail: string | null}} Attempt
 * @typedef {{path: string, change: string, size: number | null}} Change
 * @typedef {object} Result the fields that are shown; docs/results.md has them all
 * @property {string} outcome
 * @property {number | null} exit_code
 * @property {number | null} signal
 * @property {string} stdout
 * @property {string} stderr
 * @property {{name: string, value: string, traceback: string} | null} error
 * @property {string | null} value
 * @property {Record<string, unknown>[]} displays
 * @property {{title?: unknown, png?: unknown}[]} charts
 * @property {Change[]} files
 * @property {number} duration_ms
 * @property {number} cpu_ms
 * @property {number} peak_memory_bytes
 * @property {string | null} hint
 * @property {string | null} notice
 * @property {string | null} state
 * @property {string | null} backend
 * @property {Attempt[]} attempts
 */

/** @param {string} type @param {unknown} base64 @param {string} alt */
const picture = (type, base64, alt) => element("img", { src: `data:${type};base64,${base64}`, alt });

/** @param {Record<string, unknown>} bundle */
function display(bundle) {
  const type = ["image/png", "image/jpeg"].find((name) => bundle[name]);
  if (type) return picture(type, bundle[type], "A displayed picture");
  const content = bundle["text/plain"] ?? Object.values(bundle)[0];
  return block(typeof content === "string" ? content : JSON.stringify(content, null, 2));
}

/** @param {string} heading @param {import("./dom.js").Child[]} parts @returns {(Node | string)[]} */
function section(heading, ...parts) {
  const shown = present(parts);
  return shown.length ? [element("h2", {}, heading), ...shown] : [];
}

/** @template Item @param {Item[]} items @param {Record<string, (item: Item) => import("./dom.js").Child>} columns */
function list(items, columns) {
  const grid = table(columns, (item) => String(items.indexOf(item)), "");
  grid.show(items);
  return items.length > 0 && grid.node;
}

/** @param {Result} result */
function summary(result) {
  const facts = present([
    result.exit_code !== null && `exit code ${result.exit_code}`,
    result.signal !== null && `signal ${result.signal}`,
    duration(result.duration_ms),
    `${duration(result.cpu_ms)} of CPU`,
    size(result.peak_memory_bytes),
    result.state && `state ${result.state}`,
  ]);
  return element(
    "p",
    { role: "status" },
    stateLabel(result.outcome),
    styled("faint", ` · ${facts.join(" · ")}`),
  );
}

/** @param {Result} result */
export function resultView(result) {
  const { error, stderr } = result;
  const traceback = error && (error.traceback || `${error.name}: ${error.value}`);
  return present([
    summary(result),
    ...[result.notice, result.hint].map((text) => text && element("p", { className: "note" }, text)),
    ...section("Output", result.stdout && block(result.stdout), ...result.displays.map(display)),
    ...section("Value", result.value && block(result.value)),
    ...section(
      "Errors",
      stderr && block(stderr, "bad"),
      traceback && !stderr.includes(traceback.trim()) && block(traceback, "bad"),
    ),
    ...section(
      "Charts",
      ...result.charts.map(
        (chart) => Boolean(chart.png) && picture("image/png", chart.png, `${chart.title ?? "A chart"}`),
      ),
    ),
    ...section(
      "Files",
      list(result.files, {
        Path: (file) => file.path,
        Change: (file) => file.change,
        Size: (file) => file.size !== null && size(file.size),
      }),
    ),
    ...section(
      "Attempts",
      list(result.attempts, {
        "Back end": (attempt) => attempt.backend,
        Method: (attempt) => attempt.method,
        Outcome: (attempt) => stateLabel(attempt.outcome),
        Detail: (attempt) => attempt.detail && styled("wrap", attempt.detail),
      }),
    ),
  ]);
}
