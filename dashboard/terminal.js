// A shell on a terminal in the sandbox. The shell is tied to its output stream, so leaving the page ends it.
import { call, events, sandboxPath } from "./api.js";
import { element, styled } from "./dom.js";
import { report } from "./errors.js";

const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];
const SCROLL_BAR_PIXELS = 28;

/** The build takes xterm.js from the system's package, which is version 3 or 5. @returns {Promise<any>} its class */
async function loadXterm() {
  const folder = new URL(".", import.meta.url);
  const module = await import(`${folder}xterm.js`).catch(() => {
    throw new Error("this server was built without xterm.js, so it has no terminal");
  });
  const style = element("link", { rel: "stylesheet", href: `${folder}xterm.css` });
  await new Promise((onload) => document.head.append(Object.assign(style, { onload })));
  return module.default.Terminal;
}

/** @type {Promise<any> | undefined} */
let loading;

/** Version 5 writes style elements, which the security policy ignores. This copies their rules to an adopted style sheet, which it allows. @param {HTMLElement} screen */
function adoptStyles(screen) {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [sheet];
  new MutationObserver((changes) => {
    if (!changes.some((change) => change.target instanceof HTMLStyleElement)) return;
    sheet.replaceSync([...screen.querySelectorAll("style")].map((style) => style.textContent).join("\n"));
  }).observe(screen, { childList: true, subtree: true });
}

/** How many rows and columns fit. @param {HTMLElement} screen @param {HTMLElement} ruler one character */
function fit(screen, ruler) {
  const cell = ruler.getBoundingClientRect();
  return {
    rows: Math.max(Math.floor(screen.clientHeight / Math.ceil(cell.height)) - 1, 2),
    columns: Math.max(Math.floor((screen.clientWidth - SCROLL_BAR_PIXELS) / cell.width), 10),
  };
}

/**
 * Sends keys in order, one request at a time, from when the process's path is known.
 * @param {Promise<string>} started @param {AbortSignal} signal
 */
function keySender(started, signal) {
  let unsent = "";
  /** @type {Promise<unknown>} */
  let queue = started;
  const flush = async () => {
    const body = unsent;
    unsent = "";
    if (body) await call(`${await started}/input`, { body, signal });
  };
  return (/** @type {string} */ keys) => {
    unsent += keys;
    queue = queue.then(flush).catch(report);
  };
}

/** @type {import("./sandbox.js").Tab} */
export async function showTerminal(root, signal, { id }) {
  const Terminal = await (loading ??= loadXterm());
  const ruler = element("span", { className: "ruler", ariaHidden: "true" }, "W");
  const screen = element("div", { className: "screen" });
  const status = element("p", { role: "status" }, styled("faint", "Shift+Tab leaves the terminal."));
  root.append(ruler, screen, status);
  adoptStyles(screen);

  const { rows, columns } = fit(screen, ruler);
  const { fontFamily } = getComputedStyle(ruler);
  const terminal = new Terminal({ rows, cols: columns, fontFamily, fontSize: 14, screenReaderMode: true });
  terminal.open(screen);
  terminal.attachCustomKeyEventHandler((/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Tab" || !event.shiftKey) return true;
    event.preventDefault();
    /** @type {HTMLElement} */ (root.querySelector("[aria-current]")).focus();
    return false;
  });
  terminal.focus();
  signal.addEventListener("abort", () => terminal.dispose());

  const ended = new AbortController();
  const live = AbortSignal.any([signal, ended.signal]);
  /** @type {PromiseWithResolvers<string>} */
  const started = Promise.withResolvers();
  const type = keySender(started.promise, live);
  if (terminal.onData) terminal.onData(type);
  else terminal.on("data", type);
  const resize = async () => {
    const size = fit(screen, ruler);
    terminal.resize(size.columns, size.rows);
    await call(`${await started.promise}/resize`, { json: size, signal: live });
  };
  addEventListener("resize", () => resize().catch(report), { signal: live });

  const processes = `${sandboxPath(id)}/processes`;
  const json = { argv: SHELL, env: { TERM: "xterm-256color" }, terminal: true, rows, columns, stream: true };
  try {
    for await (const [name, data] of events(processes, { json, signal })) {
      if (name === "start") started.resolve(`${processes}/${data.id}`);
      if (name === "stdout") terminal.write(data.text);
    }
  } finally {
    ended.abort();
    status.textContent = "The shell has ended. Reload the page for another.";
  }
}
