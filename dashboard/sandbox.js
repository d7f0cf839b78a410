// One sandbox: its state, and a tab for each way of working in it.
import { call, sandboxPath } from "./api.js";
import { bar, button, element, link, present, styled } from "./dom.js";
import { showFiles } from "./files.js";
import { stateLabel } from "./format.js";
import { runsTable } from "./history.js";
import { cpuGauge, memoryGauge, withUsage } from "./overview.js";
import { addPlayground } from "./playground.js";
import { showServices } from "./services.js";
import { showTerminal } from "./terminal.js";
import { reportingErrors, keepRefreshing } from "./errors.js";

/**
 * @typedef {import("./overview.js").Sandbox} Sandbox
 * @typedef {(root: HTMLElement, signal: AbortSignal, sandbox: Sandbox, ...steps: string[]) => Promise<void>} Tab
 */

/** @type {{name: string, label: string, show: Tab}[]} */
const tabs = [
  { name: "code", label: "Run code", show: addPlayground },
  { name: "files", label: "Files", show: showFiles },
  { name: "terminal", label: "Terminal", show: showTerminal },
  { name: "services", label: "Services", show: showServices },
  {
    name: "runs",
    label: "Runs",
    show: async (root, signal, { id }) => root.append(runsTable(signal, { sandbox: id })),
  },
];

/** @param {Sandbox} sandbox */
function actions({ id, name, state }) {
  /** @param {string} label */
  const change = (label) =>
    button(
      label,
      reportingErrors(async () => {
        await call(`${sandboxPath(id)}/${label.toLowerCase()}`, { method: "POST" });
        dispatchEvent(new Event("hashchange"));
      }),
    );
  const remove = reportingErrors(async () => {
    if (!confirm(`Delete ${name ?? id}, with its files?`)) return;
    await call(sandboxPath(id), { method: "DELETE" });
    location.hash = "#/";
  });
  return [
    state === "stopped" ? change("Start") : change(state === "paused" ? "Resume" : "Pause"),
    state !== "stopped" && change("Stop"),
    button("Delete", remove),
  ];
}

/** @param {Sandbox} sandbox */
const facts = (sandbox) =>
  present([
    stateLabel(sandbox.state),
    cpuGauge(sandbox),
    memoryGauge(sandbox),
    styled("faint", `${sandbox.id} · ${sandbox.language} · network: ${sandbox.network}`),
  ]);

/** @type {import("./main.js").Page} */
export async function showSandbox(root, signal, id, tabName, ...steps) {
  /** @type {Sandbox} */
  const sandbox = await call(sandboxPath(id), { signal });
  const tab = tabs.find(({ name }) => name === tabName) ?? tabs[0];
  const links = tabs.map((each) =>
    Object.assign(link(each.label, "sandbox", id, each.name), { ariaCurrent: each === tab ? "page" : null }),
  );
  const status = bar(...facts(sandbox));
  root.append(
    bar(element("h1", {}, sandbox.name ?? id), ...actions(sandbox)),
    status,
    element("nav", { ariaLabel: "This sandbox" }, ...links),
  );
  keepRefreshing(signal, async () => {
    const latest = await withUsage(await call(sandboxPath(id), { signal }), signal);
    if (latest.state === sandbox.state) status.replaceChildren(...facts(latest));
    else dispatchEvent(new Event("hashchange"));
  });

  if (sandbox.state === "running" || tab.name === "runs") await tab.show(root, signal, sandbox, ...steps);
  else root.append(element("p", { className: "faint" }, `This sandbox is ${sandbox.state}.`));
}
