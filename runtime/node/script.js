// node script.js REPORT SCRIPT ARGS…
//
// Prepares the loaders, then hands the script to Node's own entry point: Node runs it, prints what it throws
// and picks the exit code. This driver only watches, and copies an uncaught error to REPORT.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const loader = require("./loader.js");
const { blockOnFullPipes } = require("./output.js");
const { COMMONJS_NAMES, isEsModule, isTypeScript, parsesAsCommonJs, readCode } = require("./source.js");

/** @typedef {import("./loader.js").Main} Main */

const { Module } = loader;
const ANNOUNCEMENT_FD = 3;
const SENT_CODE = "/run/code/";

/**
 * @param {string} report
 * @param {import("./events.js").Event} event
 */
function append(report, event) {
  try {
    fs.appendFileSync(report, require("./events.js").encode(event));
  } catch {
    // A full disk must not replace the script's own error, which still reaches stderr.
  }
}

/**
 * @param {string} report
 * @param {unknown} thrown
 * @param {import("./events.js").Stage} stage
 */
function reportError(report, thrown, stage) {
  append(report, require("./events.js").errorEvent(thrown, stage));
}

/**
 * Whether the main script parses. Called only after a SyntaxError, which could also come from JSON.parse or
 * from an import.
 * @param {Main} main
 */
function parses({ code, isModule }) {
  if (!isModule) return parsesAsCommonJs(code);
  const { spawnSync } = require("node:child_process");
  // NODE_OPTIONS could preload code, which must not run a second time.
  const env = { ...process.env, NODE_OPTIONS: "" };
  return spawnSync(process.execPath, ["--input-type=module", "--check"], { input: code, env }).status !== 1;
}

/**
 * @param {string} report
 * @param {Main} main
 */
function watchForErrors(report, main) {
  process.on("uncaughtExceptionMonitor", (thrown) => {
    if (process.listenerCount("uncaughtException") > 0 || process.hasUncaughtExceptionCaptureCallback()) {
      return;
    }
    reportError(report, thrown, thrown instanceof SyntaxError && !parses(main) ? "compile" : "run");
  });
}

/**
 * Errs towards true: a match in a comment only costs time.
 * @param {string} code
 */
function importsMoreThanBuiltins(code) {
  if (!/\b(?:import|export)\b/.test(code)) return false;
  const imports = code.matchAll(
    /\b(?:from|import\s*\(?)\s*["']([^"']*)["']|\bimport\s*(?:\(|\.meta\.resolve)/g,
  );
  return [...imports].some(([, specifier]) => !specifier || !Module.isBuiltin(specifier));
}

/**
 * Gives an ES module those CommonJS names that it mentions, so that `require` works beside top-level await.
 * @param {Main} main
 */
function defineCommonJsNames({ file, code }) {
  const self = loader.moduleAt(file);
  process.mainModule = self;
  const values = [self.exports, Module.createRequire(file), self, file, path.dirname(file)];
  COMMONJS_NAMES.forEach((name, index) => {
    if (new RegExp(`\\b${name}\\b`).test(code)) Object.assign(globalThis, { [name]: values[index] });
  });
}

/**
 * An imported TypeScript file that turns out to be CommonJS is loaded by `require`'s rules.
 * @param {Main} main
 */
function hookImports(main) {
  if (!isTypeScript(main.file)) loader.requireTypeScript();
  require("./hooks.js").hookImports(main);
}

/**
 * Returns the file for Node to start from.
 * @param {Main} main
 */
function prepareEsModule(main) {
  defineCommonJsNames(main);
  const isMarkable = main.file.startsWith(SENT_CODE) && main.file.endsWith(".js");
  if (isMarkable) fs.writeFileSync(path.join(path.dirname(main.file), "package.json"), '{"type":"module"}');
  const isRecognised = isMarkable || main.file.endsWith(".mjs");
  // Node is to start from entry.mjs, and would say that the script is not the main module.
  if (!isRecognised) {
    main.code = main.code.replace(/\bimport\.meta\.main\b/g, (text) => "true".padEnd(text.length));
  }
  if (!isRecognised || importsMoreThanBuiltins(main.code)) hookImports(main);
  if (isRecognised) return main.file;
  process.env.SANDLOT_MAIN = main.file;
  return path.join(__dirname, "entry.mjs");
}

/**
 * Whether the nearest package.json makes ES modules of the .js files in a folder.
 * @param {string} folder
 * @returns {boolean}
 */
function holdsEsModules(folder) {
  const manifest = path.join(folder, "package.json");
  if (fs.existsSync(manifest)) return /"type"\s*:\s*"module"/.test(fs.readFileSync(manifest, "utf8"));
  return folder !== "/" && holdsEsModules(path.dirname(folder));
}

/**
 * Has `require` take the main script for CommonJS, whatever its package says.
 * @param {Main} main
 */
function forceCommonJs(main) {
  const load = Module._extensions[".js"];
  /** @type {(target: any, file: string) => void} */
  Module._extensions[".js"] = (target, file) =>
    file === main.file ? target._compile(main.code, file, "commonjs") : load(target, file);
}

/**
 * Starts on the next tick, which leaves this driver out of the script's stack traces.
 * @param {Main} main
 */
function start(main) {
  if (main.resolveFrom !== main.file) loader.requireFromBase(main);
  if (isTypeScript(main.file)) {
    process.setSourceMapsEnabled(true);
    loader.requireTypeScript(main);
  }
  if (main.isModule) return process.nextTick(Module.runMain, prepareEsModule(main));

  if (importsMoreThanBuiltins(main.code)) hookImports(main);
  const wouldLoadAsEsModule =
    main.resolveFrom === main.file && main.file.endsWith(".js") && holdsEsModules(path.dirname(main.file));
  if (wouldLoadAsEsModule) forceCommonJs(main);
  if (wouldLoadAsEsModule || isTypeScript(main.file)) process.nextTick(Module._load, main.file, null, true);
  else process.nextTick(Module.runMain, main.file);
}

/**
 * @param {string} script
 * @returns {Main}
 */
function readMain(script) {
  const file = fs.realpathSync(script);
  const code = readCode(file);
  const resolveFrom = file.startsWith(SENT_CODE) ? path.resolve(path.basename(file)) : file;
  return { file, resolveFrom, code, isModule: isEsModule(file, code) };
}

function run() {
  const [, report, script] = process.argv.splice(1, 3, path.resolve(process.argv[3]));
  if (process.env.SANDLOT_ARGV === "eval") process.argv.splice(1, 1);
  delete process.env.SANDLOT_ARGV;
  blockOnFullPipes();
  // From here on the code may have run, and the engine will not try it again.
  fs.writeSync(ANNOUNCEMENT_FD, "!");
  fs.closeSync(ANNOUNCEMENT_FD);
  let main;
  try {
    // The stage is reported first, since a limit may kill this process along with the compiler.
    if (isTypeScript(script)) append(report, { type: "stage", stage: "compile" });
    main = readMain(script);
    if (isTypeScript(script)) append(report, { type: "stage", stage: "run" });
  } catch (thrown) {
    reportError(report, thrown, "compile");
    console.error(/** @type {Error} */ (thrown).message);
    process.exit(1);
  }
  watchForErrors(report, main);
  start(main);
}

run();
