// Node's module hooks for `import`. Until Node 26 they run in a thread of their own, and are asynchronous.
"use strict";

const path = require("node:path");
const process = require("node:process");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { Module, requireLateInstalls, typeScriptTwin } = require("./loader.js");
const { isEsModule, isTypeScript, readCode } = require("./source.js");

const NOT_FOUND = ["ERR_MODULE_NOT_FOUND", "ERR_UNSUPPORTED_DIR_IMPORT"];
const IMPLIED_ENDINGS = [".ts", ".js", "/index.ts", "/index.js"];

/** @type {import("./loader.js").Main | undefined} */
let main;

/** @param {import("./loader.js").Main | undefined} data */
function initialize(data) {
  main = data;
  // A failed import tries `require`'s rules too, to suggest a spelling.
  requireLateInstalls();
}

/** @param {string | undefined} url */
function fileOf(url) {
  return url?.startsWith("file:") ? fileURLToPath(url) : "";
}

/**
 * What else a failed import may mean: a global package, since `import` ignores NODE_PATH, or a file named as
 * TypeScript allows.
 * @param {string} specifier
 * @param {string | undefined} parentURL
 */
function alternatives(specifier, parentURL) {
  if (/^[./]/.test(specifier)) {
    const names = [typeScriptTwin(specifier), ...IMPLIED_ENDINGS.map((ending) => specifier + ending)];
    return names.map((name) => ({ name, from: parentURL }));
  }
  return /** @type {string[]} */ (Module.globalPaths).map((folder) => ({
    name: specifier,
    from: pathToFileURL(path.join(folder, "..", "global.js")).href,
  }));
}

/**
 * A try and catch that serves both kinds of hook: `attempt` may throw, or return a promise that rejects.
 * @type {(attempt: () => any, recover: (error: any) => any) => any}
 */
function orElse(attempt, recover) {
  try {
    const result = attempt();
    return result instanceof Promise ? result.catch(recover) : result;
  } catch (error) {
    return recover(error);
  }
}

/** @type {import("node:module").ResolveHook} */
function resolve(specifier, context, nextResolve) {
  const parentURL =
    main?.file === fileOf(context.parentURL) ? pathToFileURL(main.resolveFrom).href : context.parentURL;
  /** @type {(candidates: ReturnType<typeof alternatives>, firstError: Error) => any} */
  const resolveAny = ([candidate, ...others], firstError) => {
    // The first error is the one that names what the user wrote.
    if (!candidate) throw firstError;
    return orElse(
      () => nextResolve(candidate.name, { ...context, parentURL: candidate.from }),
      () => resolveAny(others, firstError),
    );
  };
  return orElse(
    () => nextResolve(specifier, { ...context, parentURL }),
    (error) => resolveAny(NOT_FOUND.includes(error.code) ? alternatives(specifier, parentURL) : [], error),
  );
}

/** @type {import("node:module").LoadHook} */
function load(url, context, nextLoad) {
  const file = fileOf(url);
  if (file === main?.file && main.isModule) {
    return { format: "module", source: main.code, shortCircuit: true };
  }

  const isLooseScript =
    file.endsWith(".js") && context.format !== "module" && !file.includes("/node_modules/");
  if (!isLooseScript && !isTypeScript(file)) return nextLoad(url, context);
  const source = readCode(file);
  if (isEsModule(file, source)) return { format: "module", source, shortCircuit: true };
  return { format: "commonjs", shortCircuit: true };
}

/**
 * Hooks in the main thread are also called for `require`, which loader.js has already adapted.
 * @type {(hook: Function) => (name: string, context: {conditions?: string[]}, next: Function) => unknown}
 */
const forImportOnly = (hook) => (name, context, next) =>
  context.conditions?.includes("require") ? next(name, context) : hook(name, context, next);

/**
 * Puts these hooks in force. Their thread costs as much as starting Node, so callers avoid this when they can.
 * @param {import("./loader.js").Main} [data]
 */
function hookImports(data) {
  // Node 26 prints a warning for `register`, which it has deprecated.
  if (parseInt(process.versions.node) < 26) return Module.register(pathToFileURL(__filename), { data });
  initialize(data);
  Module.registerHooks({ resolve: forImportOnly(resolve), load: forImportOnly(load) });
}

module.exports = { hookImports, initialize, resolve, load };
