// Compiles cells, and gives them the globals that a script would have.
"use strict";

const path = require("node:path");
const process = require("node:process");
const { pathToFileURL } = require("node:url");
const { types } = require("node:util");
const { Script } = require("node:vm");
const { hookImports } = require("./hooks.js");
const loader = require("./loader.js");
const { RUNTIME, rewrite } = require("./rewrite.js");
const { transpile } = require("./source.js");

const { Module } = loader;
// An import that its own cell does not use may be meant for the next one.
const KEEP_IMPORTS = '--tsconfig-raw={"compilerOptions":{"preserveValueImports":true}}';
const DRIVER_FRAME = /^\s+at .*\bnode:internal\//;

const isTypeScript = process.argv[2] === "typescript";
/** @type {Map<string, import("node:module").SourceMap>} */
const sourceMaps = new Map();
let areImportsHooked = false;

/** Where a cell would be if it were a file. */
function cellPath() {
  return path.resolve("[cell]");
}

/** @type {(specifier: string, options?: object) => Promise<any>} */
async function importFromCell(specifier, options) {
  if (!areImportsHooked && !Module.isBuiltin(String(specifier))) {
    hookImports();
    areImportsHooked = true;
  }
  const importer = loader.moduleAt(cellPath());
  importer._compile("module.exports = (specifier, options) => import(specifier, options)", importer.filename);
  return importer.exports(specifier, options);
}

/** @type {(specifier: string, names: string[]) => Promise<unknown>} */
async function importNames(specifier, names) {
  // Until Node 18.20, `with` was called `assert`.
  const options = specifier.endsWith(".json") ? { with: { type: "json" }, assert: { type: "json" } } : {};
  const namespace = await importFromCell(specifier, options);
  // In TypeScript the name may be a type's.
  const missing = isTypeScript ? undefined : names.find((name) => !(name in namespace));
  if (missing === undefined) return namespace;
  throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${missing}'`);
}

/** What the code from rewrite.js calls. */
const runtime = {
  /** @type {{isAbandoned: boolean} | undefined} */
  cell: undefined,
  /** @type {unknown} */
  awaited: undefined,
  import: importFromCell,
  importNames,
  get meta() {
    return { url: pathToFileURL(cellPath()).href, filename: cellPath(), dirname: process.cwd() };
  },
  /** @type {(cell: {isAbandoned: boolean} | undefined, awaited: unknown) => boolean} */
  wakes(cell, awaited) {
    runtime.awaited = awaited;
    return !cell?.isAbandoned;
  },
  /** @param {unknown} value */
  pass(value) {
    runtime.awaited = undefined;
    return value;
  },
  never: () => new Promise(() => {}),
};

/** @type {(name: string, value: unknown) => void} */
function defineGlobal(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: true });
}

/** @param {Record<string, unknown>} extras More globals */
function installGlobals(extras) {
  loader.requireLateInstalls();
  if (isTypeScript) {
    process.setSourceMapsEnabled(true);
    loader.requireTypeScript();
  }
  const self = loader.moduleAt(cellPath());
  process.mainModule = self;
  Object.defineProperty(globalThis, RUNTIME, { value: runtime });
  Object.assign(globalThis, { module: self, exports: self.exports }, extras);
  const followCwd = {
    require: () => Module.createRequire(cellPath()),
    __filename: cellPath,
    __dirname: process.cwd,
  };
  for (const [name, get] of Object.entries(followCwd)) {
    Object.defineProperty(globalThis, name, { get, set: defineGlobal.bind(null, name), configurable: true });
  }
}

/** @type {(source: string, name: string) => string} */
function fromTypeScript(source, name) {
  const code = transpile(source, name, [KEEP_IMPORTS]);
  const map = Buffer.from(code.slice(code.lastIndexOf(",") + 1), "base64").toString();
  if (map) sourceMaps.set(name, new Module.SourceMap(JSON.parse(map)));
  return code;
}

/**
 * Alone in a cell, `{a: 1}` is meant as an object rather than a block.
 * @param {string} code
 */
function parenthesiseObject(code) {
  if (!/^\s*\{/.test(code) || !code.trimEnd().endsWith("}")) return code;
  try {
    new Script(`(async () => (${code}))`);
    return `(${code})`;
  } catch {
    return code;
  }
}

/**
 * Throws if the cell does not parse. Otherwise returns a function that runs it and gives its last value,
 * boxed so that a promise stays one.
 * @param {string} source
 * @param {number} number
 * @returns {() => Promise<{value: unknown}>}
 */
function compile(source, number) {
  const filename = `<cell ${number}>`;
  const code = parenthesiseObject(source.replace(/^\ufeff/, ""));
  const { names, functions, body } = rewrite(isTypeScript ? fromTypeScript(code, filename) : code, filename);
  const [declare, define] = [functions, body].map((text) => new Script(text, { filename, lineOffset: -1 }));
  return async () => {
    for (const name of names) {
      // Some of Node's globals, such as `crypto`, ignore assignment.
      if (!Object.getOwnPropertyDescriptor(globalThis, name)?.writable) {
        defineGlobal(name, Reflect.get(globalThis, name));
      }
    }
    declare.runInThisContext();
    const { value, isCall } = (await define.runInThisContext()()) ?? {};
    return { value: isCall && types.isPromise(value) ? await value : value };
  };
}

/**
 * Drops the frames of Node and of the driver, and gives TypeScript's own line numbers.
 * @param {string} traceback
 */
function tidyTraceback(traceback) {
  const isOurs = (/** @type {string} */ line) =>
    DRIVER_FRAME.test(line) || (/^\s+at /.test(line) && line.includes(__dirname));
  return traceback
    .split("\n")
    .map((line) => (isOurs(line) ? (line.endsWith(" {") ? " {" : "") : `\n${line}`))
    .join("")
    .slice(1)
    .replace(/(<cell \d+>):(\d+):(\d+)/g, (position, name, line, column) => {
      const entry = sourceMaps.get(name)?.findEntry(line - 1, column - 1);
      return entry && "originalLine" in entry
        ? `${name}:${entry.originalLine + 1}:${entry.originalColumn + 1}`
        : position;
    });
}

module.exports = { compile, installGlobals, runtime, tidyTraceback };
