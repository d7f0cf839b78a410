// The events by which a driver describes a run to the engine.
"use strict";

const { inspect, types } = require("node:util");

/** @typedef {{type: string, [field: string]: unknown}} Event */
/** @typedef {{type: "error", name: string, value: string, traceback: string, stage: Stage}} ErrorEvent */
/** @typedef {"compile" | "run"} Stage */

const ENOENT = 2;

// JSON.stringify escapes lone surrogates and no others. Matching "\\" too keeps the scan aligned on escapes.
const NOT_PORTABLE = /\\\\|\\ud[89a-f][0-9a-f]{2}|[\x7f-\uffff]/g;

/** @param {string} match */
function portable(match) {
  if (match.length === 1) return `\\u${match.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return match === "\\\\" ? match : "\\ufffd";
}

/**
 * One line of ASCII.
 * @param {Event} event
 */
function encode(event) {
  return `${JSON.stringify(event).replace(NOT_PORTABLE, portable)}\n`;
}

/**
 * Node names a missing module only in the message.
 * @param {{code?: unknown, errno?: unknown, message?: unknown}} error
 */
function causeOf({ code, errno, message }) {
  if (code === "MODULE_NOT_FOUND" || code === "ERR_MODULE_NOT_FOUND") {
    const name = /^Cannot find (?:module|package) '([^'./][^']*)'/.exec(String(message))?.[1];
    return name ? { import: { installer: "npm", module: name } } : { errno: ENOENT };
  }
  return Number.isSafeInteger(errno) ? { errno: Math.abs(Number(errno)) } : {};
}

/**
 * Describes anything that can be thrown, even an object whose getters throw in turn.
 * @param {unknown} thrown
 * @param {Stage} stage
 * @returns {ErrorEvent}
 */
function errorEvent(thrown, stage) {
  try {
    const text = typeof thrown === "string" ? thrown : inspect(thrown);
    const isError = types.isNativeError(thrown) || thrown instanceof Error;
    const { name, message } = isError ? thrown : { name: "Error", message: text };
    // A subclass that sets no name inherits "Error", yet Node prints the name of the class.
    const shown = isError && name === "Error" ? thrown.constructor.name || name : name;
    // inspect puts brackets round a stack that has no frames.
    const traceback = isError && text === `[${thrown.stack}]` ? String(thrown.stack) : text;
    const cause = isError ? causeOf(thrown) : {};
    return { type: "error", name: String(shown), value: String(message), traceback, stage, ...cause };
  } catch {
    const value = "the thrown value cannot be printed";
    return { type: "error", name: "Error", value, traceback: value, stage };
  }
}

module.exports = { encode, errorEvent };
