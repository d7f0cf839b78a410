// Changes to how `require` finds and loads modules. hooks.js does the same for `import`.
"use strict";

const { existsSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { TYPESCRIPT_EXTENSIONS, transpile } = require("./source.js");

/** Its underscored members have no declarations, but are what every loader in the ecosystem is built on. */
const Module = /** @type {any} */ (require("node:module"));

/**
 * @typedef {object} Main
 * @property {string} file
 * @property {string} resolveFrom The path from which its imports are resolved
 * @property {string} code As JavaScript
 * @property {boolean} isModule
 */

/**
 * An empty module that resolves names as a file at this path would. The file need not exist.
 * @param {string} file
 */
function moduleAt(file) {
  const placeholder = new Module(file);
  placeholder.filename = file;
  placeholder.paths = Module._nodeModulePaths(path.dirname(file));
  return placeholder;
}

/**
 * Makes the main script's `require` resolve names from `resolveFrom`.
 * @param {Main} main
 */
function requireFromBase({ file, resolveFrom }) {
  const placeholder = moduleAt(resolveFrom);
  const resolve = Module._resolveFilename;
  /** @type {(request: string, parent?: NodeModule, ...rest: unknown[]) => string} */
  Module._resolveFilename = (request, parent, ...rest) =>
    resolve.call(Module, request, parent?.filename === file ? placeholder : parent, ...rest);
}

/**
 * Lets `require` load TypeScript, also by the ".js" name that TypeScript's own rules ask for.
 * @param {Main} [main] Already transpiled
 */
function requireTypeScript(main) {
  for (const extension of TYPESCRIPT_EXTENSIONS) {
    /** @type {(target: any, file: string) => void} */
    Module._extensions[extension] = (target, file) => {
      const code =
        file === main?.file ? main.code : transpile(readFileSync(file, "utf8"), file, ["--format=cjs"]);
      target._compile(code, file, "commonjs");
    };
  }
  const find = Module._findPath;
  /** @type {(request: string, ...rest: unknown[]) => string | false} */
  Module._findPath = (request, ...rest) => find(request, ...rest) || find(typeScriptTwin(request), ...rest);
}

/** @param {string} specifier */
function typeScriptTwin(specifier) {
  return specifier.replace(/\.([cm]?)js$/, ".$1ts");
}

/**
 * Node remembers for good that a package.json was missing, and so misreads a package that is installed after
 * a failed `require`. This keeps it from looking where the package is absent.
 */
function requireLateInstalls() {
  const find = Module._findPath;
  /** @type {(request: string, folders: string[] | null, ...rest: unknown[]) => string | false} */
  Module._findPath = (request, folders, ...rest) => {
    const name = /^(?:@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
    if (!name || !folders) return find(request, folders, ...rest);
    const entries = ["", ...Object.keys(Module._extensions)].map((extension) => name + extension);
    const holders = folders.filter((folder) => entries.some((entry) => existsSync(path.join(folder, entry))));
    return find(request, holders, ...rest);
  };
}

module.exports = {
  Module,
  moduleAt,
  requireFromBase,
  requireLateInstalls,
  requireTypeScript,
  typeScriptTwin,
};
