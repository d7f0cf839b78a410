// Node's module hooks for `import`, which run in a thread of their own.
"use strict";

const path = require("node:path");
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
 * What else a failed import may mean: a global package, for `import` ignores NODE_PATH, or a file named as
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

/** @type {import("node:module").ResolveHook} */
async function resolve(specifier, context, nextResolve) {
  const parentURL =
    main?.file === fileOf(context.parentURL) ? pathToFileURL(main.home).href : context.parentURL;
  try {
    return await nextResolve(specifier, { ...context, parentURL });
  } catch (error) {
    if (!NOT_FOUND.includes(/** @type {any} */ (error).code)) throw error;
    for (const { name, from } of alternatives(specifier, parentURL)) {
      try {
        return await nextResolve(name, { ...context, parentURL: from });
      } catch {
        // The first error is the one that names what the user wrote.
      }
    }
    throw error;
  }
}

/** @type {import("node:module").LoadHook} */
async function load(url, context, nextLoad) {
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

module.exports = { initialize, resolve, load };
