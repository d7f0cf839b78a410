// The latest runs.
import { call } from "./api.js";
import { block, element, link, present, styled, table } from "./dom.js";
import { duration, localTime, stateLabel } from "./format.js";
import { resultView } from "./result.js";
import { keepRefreshing } from "./errors.js";

/**
 * @typedef {{id: string, sandbox: string | null, kind: string, headline: string, outcome: string, ended_at: string,
 *   duration_ms: number, attempt_count: number}} PastRun
 */

/** @param {PastRun} run */
const place = (run) =>
  run.sandbox ? link(run.sandbox, "sandbox", run.sandbox) : styled("faint", "one-shot");

/** @param {AbortSignal} signal @param {Record<string, string>} query */
export function runsTable(signal, query) {
  const runs = table(
    {
      Run: (/** @type {PastRun} */ run) =>
        link(element("code", {}, run.headline || `(empty ${run.kind})`), "run", run.id),
      Outcome: (run) =>
        styled("", stateLabel(run.outcome), run.attempt_count > 1 && `, ${run.attempt_count} attempts`),
      Took: (run) => duration(run.duration_ms),
      Sandbox: place,
      Ended: (run) => localTime(run.ended_at),
    },
    (run) => run.id,
    "No runs are remembered. They are kept until the server stops, unless it was started with --history 0.",
  );
  keepRefreshing(signal, async () => runs.show((await call("runs", { query, signal })).items));
  return runs.node;
}

/** @type {import("./main.js").Page} */
export async function showRuns(root, signal) {
  root.append(element("h1", {}, "Recent runs"), runsTable(signal, { limit: "200" }));
}

/** @type {import("./main.js").Page} */
export async function showRun(root, signal, id) {
  const run = await call(`runs/${encodeURIComponent(id)}`, { signal });
  root.append(
    ...present([
      element("h1", {}, `A ${run.kind === "code" ? "run" : run.kind} at ${localTime(run.ended_at)}`),
      element("p", {}, "Sandbox: ", place(run)),
      block(run.code),
      run.clipped &&
        element("p", { className: "note" }, "Some of its code or charts were too large to remember."),
      ...resultView(run.result),
    ]),
  );
}
