// A place to run code: in a new sandbox each time, or in one that exists.
import { events, sandboxPath } from "./api.js";
import { bar, block, button, element, form, styled } from "./dom.js";
import { resultView } from "./result.js";
import { reportingErrors } from "./errors.js";

const LANGUAGES = {
  python: "Python",
  javascript: "JavaScript",
  typescript: "TypeScript",
  bash: "Bash",
  c: "C",
  cpp: "C++",
};
const LIVE_CHARACTERS = 100_000;

/** The editor's content, kept while the user is on another page. */
const typed = { code: "", language: "" };

/**
 * Shows output as it comes, and then the result.
 * @param {HTMLElement} place @param {string} path @param {object} fields @param {AbortSignal} signal
 */
async function follow(place, path, fields, signal) {
  const live = block("");
  const status = element("p", { role: "status", className: "faint" }, "Running…");
  place.replaceChildren(status, live);
  try {
    for await (const [name, data] of events(path, { json: { ...fields, stream: true }, signal })) {
      if (name === "result") place.replaceChildren(...resultView(data));
      if (name !== "stdout" && name !== "stderr") continue;
      live.textContent = (live.textContent + data.text).slice(-LIVE_CHARACTERS);
      live.scrollTop = live.scrollHeight;
    }
  } finally {
    status.textContent = signal.aborted ? "Cancelled." : "";
  }
}

/** @param {HTMLElement} root @param {AbortSignal} signal @param {import("./overview.js").Sandbox} [sandbox] */
export async function addPlayground(root, signal, sandbox) {
  const code = element("textarea", {
    rows: 10,
    spellcheck: false,
    ariaLabel: "Code",
    value: typed.code,
    required: true,
  });
  const options = Object.entries(LANGUAGES).map(([value, name]) => element("option", { value }, name));
  const language = element("select", { ariaLabel: "Language" }, ...options);
  const keep = element("input", { type: "checkbox", checked: true });
  const keeping = element("label", {}, keep, " Keep variables");
  const output = element("div");
  let running = new AbortController();
  const cancel = button("Cancel", () => running.abort());

  const run = reportingErrors(async () => {
    if (!cancel.disabled) return;
    const cell = !keeping.hidden && keep.checked ? { context: "default" } : {};
    const fields = { code: code.value, language: language.value, ...cell };
    running = new AbortController();
    cancel.disabled = false;
    const path = sandbox ? `${sandboxPath(sandbox.id)}/run` : "run";
    await follow(output, path, fields, AbortSignal.any([signal, running.signal])).finally(
      () => (cancel.disabled = true),
    );
  });
  const submit = element("button", { type: "submit" }, "Run");
  const editor = form(
    run,
    code,
    bar(submit, cancel, language, keeping, styled("faint", "Ctrl+Enter runs it")),
  );

  // The default context is in the sandbox's language.
  const offerKeeping = () =>
    (keeping.hidden = language.value !== sandbox?.language || ["c", "cpp"].includes(language.value));
  language.value = typed.language || (sandbox?.language ?? "python");
  cancel.disabled = true;
  offerKeeping();
  editor.oninput = () => {
    Object.assign(typed, { code: code.value, language: language.value });
    offerKeeping();
  };
  code.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.requestSubmit();
  };
  root.append(editor, output);
  code.focus();
}

/** @type {import("./main.js").Page} */
export async function showPlayground(root, signal) {
  root.append(element("h1", {}, "Run code in a new sandbox"));
  await addPlayground(root, signal);
}
