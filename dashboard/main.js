// Chooses the page from the address. A page fills `root`, and stops its work when `signal` fires.
import { call, hasKey, setKey } from "./api.js";
import { bar, element, form } from "./dom.js";
import { showRun, showRuns } from "./history.js";
import { showOverview } from "./overview.js";
import { showPlayground } from "./playground.js";
import { showSandbox } from "./sandbox.js";
import { reportingErrors } from "./errors.js";

/** @typedef {(root: HTMLElement, signal: AbortSignal, ...steps: string[]) => Promise<void>} Page */

/** @type {Map<string, Page>} */
const pages = new Map([
  ["runs", showRuns],
  ["run", showRun],
  ["code", showPlayground],
  ["sandbox", showSandbox],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const menu = /** @type {HTMLElement} */ (document.getElementById("pages"));
let current = new AbortController();

/** @type {Page} */
async function showSignIn(root) {
  const key = element("input", {
    id: "key",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const submit = reportingErrors(async () => {
    if (!/^[ -~]+$/.test(key.value.trim())) throw new Error("an API key has only ASCII characters");
    setKey(key.value.trim());
    await call("sandboxes", { query: { limit: "1" } });
    navigate();
  });
  root.className = "narrow";
  root.append(
    element("h1", {}, "Sign in"),
    form(
      submit,
      bar(
        element("label", { htmlFor: "key" }, "API key"),
        key,
        element("button", { type: "submit" }, "Sign in"),
      ),
    ),
    element(
      "p",
      { className: "faint" },
      "The server says where its key is as it starts. This tab alone keeps it.",
    ),
  );
  key.focus();
}

function navigate() {
  current.abort();
  current = new AbortController();
  const root = element("div");
  main.replaceChildren(root);
  main.focus();
  menu.hidden = !hasKey();
  for (const item of menu.querySelectorAll("a")) {
    item.ariaCurrent = item.hash === (location.hash || "#/") ? "page" : null;
  }

  reportingErrors(async () => {
    const [name, ...steps] = location.hash.slice(2).split("/").map(decodeURIComponent);
    await (hasKey() ? (pages.get(name) ?? showOverview) : showSignIn)(root, current.signal, ...steps);
  })();
}

function signOut() {
  setKey(null);
  navigate();
}

addEventListener("hashchange", navigate);
addEventListener("keyrefused", signOut);
document.getElementById("sign-out")?.addEventListener("click", signOut);
navigate();
