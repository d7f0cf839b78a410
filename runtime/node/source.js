// What kind of code a file holds, and how TypeScript becomes JavaScript.
"use strict";

const { readFileSync } = require("node:fs");
const process = require("node:process");
const { compileFunction } = require("node:vm");

const TYPESCRIPT_EXTENSIONS = [".ts", ".mts", ".cts"];
const COMMONJS_NAMES = ["exports", "require", "module", "__filename", "__dirname"];

class CompileError extends Error {
  /** @param {string} diagnostics */
  constructor(diagnostics) {
    super(diagnostics);
    this.name = "CompileError";
    this.stack = diagnostics;
  }
}

/** @param {string} file */
function isTypeScript(file) {
  return TYPESCRIPT_EXTENSIONS.some((extension) => file.endsWith(extension));
}

/**
 * Removes the types without checking them, and appends a source map. Throws CompileError.
 * @param {string} source
 * @param {string} name What diagnostics and stack traces call the source
 * @param {string[]} flags More of esbuild's
 */
function transpile(source, name, flags = []) {
  const { error, status, signal, stdout, stderr } = require("node:child_process").spawnSync(
    "esbuild",
    [
      "--loader=ts",
      `--target=node${process.versions.node}`,
      `--sourcefile=${name}`,
      "--sourcemap=inline",
      "--log-level=error",
      "--charset=utf8",
      ...flags,
    ],
    { input: source, encoding: "utf8", maxBuffer: Infinity },
  );
  if (status === 0) return stdout;
  if (status === null && signal === null) {
    throw new CompileError(`TypeScript needs the program esbuild (package esbuild): ${error?.message}`);
  }
  throw new CompileError(stderr.trim() || `esbuild ended with ${signal ?? status}`);
}

/**
 * A file's code as JavaScript.
 * @param {string} file
 */
function readCode(file) {
  const source = readFileSync(file, "utf8").replace(/^\ufeff/, "");
  if (!isTypeScript(file)) return source;
  return transpile(source, file, file.endsWith(".cts") ? ["--format=cjs"] : []);
}

/**
 * Compiles the code and runs none of it.
 * @param {string} code
 */
function parsesAsCommonJs(code) {
  try {
    compileFunction(code.replace(/^#!/, "//"), COMMONJS_NAMES);
    return true;
  } catch {
    return false;
  }
}

/**
 * Whether the code can only be meant as an ES module.
 * @param {string} file
 * @param {string} code
 */
function isEsModule(file, code) {
  if (/\.[cm][jt]s$/.test(file)) return /\.m.s$/.test(file);
  return /\b(?:import|export|await)\b/.test(code) && !parsesAsCommonJs(code);
}

module.exports = {
  COMMONJS_NAMES,
  TYPESCRIPT_EXTENSIONS,
  isEsModule,
  isTypeScript,
  parsesAsCommonJs,
  readCode,
  transpile,
};
