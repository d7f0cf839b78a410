// The parts of a request that are in force for one cell alone.
"use strict";

const fs = require("node:fs");
const process = require("node:process");

/**
 * @typedef {object} Request
 * @property {number} cell
 * @property {string} code
 * @property {Record<string, string | null>} [env_changes]
 * @property {Record<string, string>} [env]
 * @property {string} [cwd]
 * @property {string[]} [argv]
 * @property {string} [stdin_path]
 * @property {boolean} [merge_output]
 */

/** @typedef {() => void} Undo */

/** @type {fs.ReadStream | undefined} */
let stdinStream;

/** @type {(cwd: string) => Undo} */
function setCwd(cwd) {
  const before = fs.readlinkSync("/proc/self/cwd");
  process.chdir(cwd);
  return () => {
    if (fs.existsSync(before)) process.chdir(before);
  };
}

/** @param {Record<string, string | null>} changes The sandbox's own, so they last */
function changeEnv(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}

/** @type {(env: Record<string, string>) => Undo} */
function setEnv(env) {
  const before = { ...process.env };
  Object.assign(process.env, env);
  return () => {
    for (const name of Object.keys(env)) {
      if (Object.hasOwn(before, name)) process.env[name] = before[name];
      else delete process.env[name];
    }
  };
}

/** @type {(argv: string[]) => Undo} */
function setArgv(argv) {
  const before = process.argv.splice(2, Infinity, ...argv);
  return () => process.argv.splice(2, Infinity, ...before);
}

/**
 * Node has no dup2, but a file opens on the lowest free descriptor.
 * @param {string} file
 */
function reopenStdin(file) {
  fs.closeSync(0);
  fs.openSync(file, "r");
}

/** @type {(file: string) => Undo} */
function setStdin(file) {
  reopenStdin(file);
  fs.unlinkSync(file);
  return () => reopenStdin("/dev/null");
}

/**
 * A stream ends only once, so each cell gets its own.
 * @returns {Undo}
 */
function renewStdinStream() {
  const get = () => (stdinStream ??= fs.createReadStream("", { fd: 0, autoClose: false }));
  Object.defineProperty(process, "stdin", { get, configurable: true });
  return () => (stdinStream = undefined);
}

/**
 * Adds to `undo` as it goes, so that a setting which throws leaves none of the others in force.
 * @param {Request} request
 * @param {Undo[]} undo
 */
function applySettings({ cwd, env, env_changes: changes, argv, stdin_path: stdin }, undo) {
  if (changes) changeEnv(changes);
  if (stdin) undo.push(setStdin(stdin));
  if (cwd) undo.push(setCwd(cwd));
  if (env) undo.push(setEnv(env));
  if (argv) undo.push(setArgv(argv));
  undo.push(renewStdinStream());
}

module.exports = { applySettings };
