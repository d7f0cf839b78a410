// The first page: back ends, sandboxes and the latest runs.
import { call, sandboxPath } from "./api.js";
import { address, bar, button, element, link, styled, table } from "./dom.js";
import { localTime, size, stateLabel } from "./format.js";
import { runsTable } from "./history.js";
import { reportingErrors, keepRefreshing } from "./errors.js";

const PAGE_SIZE = 25;

/**
 * @typedef {{cpu_percent: number, memory_bytes: number}} Usage
 * @typedef {{id: string, name: string | null, state: string, language: string, labels: Record<string, string>,
 *   memory_mb: number, cpus: number, network: string, active_at: string, usage?: Usage}} Sandbox
 * @typedef {{name: string, state: string, detail: string | null}} Backend
 */

/** Usage is left out where it cannot be had, as when the sandbox has just gone. @param {Sandbox} sandbox @param {AbortSignal} signal */
export async function withUsage(sandbox, signal) {
  if (sandbox.state === "stopped") return sandbox;
  return {
    ...sandbox,
    usage: await call(`${sandboxPath(sandbox.id)}/usage`, { query: { disk: "false" }, signal }).catch(
      () => undefined,
    ),
  };
}

/** @param {string} ariaLabel @param {number} value @param {number} max @param {string} text */
const gauge = (ariaLabel, value, max, text) =>
  styled("", element("meter", { ariaLabel, max, high: 0.9 * max, value }), text);

/** @param {Sandbox} sandbox */
export const cpuGauge = ({ usage, cpus }) =>
  usage && gauge("CPU", usage.cpu_percent, 100, `${Math.round(usage.cpu_percent)}% of ${cpus}`);

/** @param {Sandbox} sandbox */
export const memoryGauge = ({ usage, memory_mb: limit }) =>
  usage &&
  gauge(
    "Memory",
    usage.memory_bytes,
    limit * 2 ** 20,
    `${size(usage.memory_bytes)} of ${size(limit * 2 ** 20)}`,
  );

/** @param {AbortSignal} signal */
function sandboxesPart(signal) {
  const sandboxes = table(
    {
      Sandbox: (/** @type {Sandbox} */ sandbox) => link(sandbox.name ?? sandbox.id, "sandbox", sandbox.id),
      State: (sandbox) => stateLabel(sandbox.state),
      CPU: cpuGauge,
      Memory: memoryGauge,
      Labels: (sandbox) =>
        styled(
          "faint",
          Object.entries(sandbox.labels)
            .map((pair) => pair.join("="))
            .join(", "),
        ),
      "Last used": (sandbox) => localTime(sandbox.active_at),
    },
    (sandbox) => sandbox.id,
    "This key has no sandboxes.",
  );
  /** @type {string[]} the cursors of the pages after the first, up to this one */
  const cursors = [];
  let nextCursor = "";
  const missing = element(
    "p",
    { className: "note", hidden: true },
    "A server did not answer, so its sandboxes are not listed.",
  );
  const previous = button(
    "Previous",
    reportingErrors(() => (cursors.pop(), refresh())),
  );
  const next = button(
    "Next",
    reportingErrors(() => (cursors.push(nextCursor), refresh())),
  );
  previous.hidden = next.hidden = true;

  async function refresh() {
    const cursor = cursors.at(-1);
    const page = await call("sandboxes", {
      query: { limit: `${PAGE_SIZE}`, ...(cursor && { cursor }) },
      signal,
    });
    const items = await Promise.all(page.items.map((/** @type {Sandbox} */ item) => withUsage(item, signal)));
    if (cursor !== cursors.at(-1)) return;
    sandboxes.show(items);
    nextCursor = page.next;
    previous.hidden = !cursor;
    next.hidden = !nextCursor;
    missing.hidden = !page.missing_servers;
  }

  const create = reportingErrors(
    async () => (location.hash = address("sandbox", (await call("sandboxes", { json: {} })).id)),
  );
  keepRefreshing(signal, refresh);
  return [
    bar(element("h2", {}, "Sandboxes"), previous, next, button("New sandbox", create)),
    missing,
    sandboxes.node,
  ];
}

/** @param {AbortSignal} signal */
function backendsPart(signal) {
  const backends = table(
    {
      "Back end": (/** @type {Backend} */ backend) => backend.name,
      Health: (backend) => stateLabel(backend.state),
      Detail: (backend) => backend.detail && styled("wrap", backend.detail),
    },
    (backend) => backend.name,
    "",
  );
  keepRefreshing(signal, async () => backends.show((await call("backends", { signal })).items));
  return [element("h2", {}, "Back ends"), backends.node];
}

/** @type {import("./main.js").Page} */
export async function showOverview(root, signal) {
  const runs = [element("h2", {}, "Recent runs"), runsTable(signal, { limit: "10" })];
  root.append(...sandboxesPart(signal), ...backendsPart(signal), ...runs);
}
