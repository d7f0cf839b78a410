// node context.js [typescript]
//
// Runs the cells that arrive on descriptor 3, one at a time, in one global scope.
"use strict";

const { readlinkSync } = require("node:fs");
const { Socket } = require("node:net");
const process = require("node:process");
const { StringDecoder } = require("node:string_decoder");
const { clearImmediate, setImmediate } = require("node:timers");
const { bundle } = require("./bundle.js");
const { compile, installGlobals, runtime, tidyTraceback } = require("./evaluate.js");
const { encode, errorEvent } = require("./events.js");
const { UNWINDING, onInterrupt, unwind } = require("./interrupt.js");
const { blockOnFullPipes, writeAll, writeThrough } = require("./output.js");
const { applySettings } = require("./settings.js");

/** @typedef {import("./events.js").Event} Event */
/** @typedef {() => Event} Outcome A cell's value or error, described only when it is sent */
/** @typedef {import("./settings.js").Request} Request */

/**
 * @typedef {object} Cell
 * @property {Request} request
 * @property {import("./settings.js").Undo[]} undo
 * @property {NodeJS.ResourceUsage} usageBefore
 * @property {NodeJS.Immediate} [ending]
 * @property {boolean} isAbandoned Cut short, so none of its code may resume
 */

const ENGINE_FD = 3;
const exitProcess = process.exit;

/** @type {Cell | undefined} */
let current;
let isSending = false;
let isInterruptDeferred = false;

/**
 * An interrupt waits for the end of the line, since half an event would spoil the next.
 * @param {Event} event
 */
function send(event) {
  const line = Buffer.from(encode(event));
  isSending = true;
  writeAll(ENGINE_FD, line);
  isSending = false;
  if (isInterruptDeferred && interrupt()) unwind();
}

/** @type {(thrown: unknown, stage: import("./events.js").Stage) => import("./events.js").ErrorEvent} */
function describe(thrown, stage) {
  const event = errorEvent(thrown, stage);
  return { ...event, traceback: tidyTraceback(event.traceback) };
}

function workingDirectory() {
  try {
    return process.cwd();
  } catch {
    return readlinkSync("/proc/self/cwd").replace(/ \(deleted\)$/, "");
  }
}

/** @type {(cell: Cell, exitCode: number, outcome?: Outcome) => void} */
function reportEnd(cell, exitCode, outcome) {
  if (cell !== current) return;
  current = runtime.cell = undefined;
  if (outcome) send(outcome());
  const cwd = workingDirectory();
  const [before, after] = [cell.usageBefore, process.resourceUsage()];
  const cpuMicroseconds = after.userCPUTime + after.systemCPUTime - before.userCPUTime - before.systemCPUTime;
  cell.undo.reverse().forEach((undo) => undo());
  process.exitCode = undefined;
  send({
    type: "done",
    cell: cell.request.cell,
    cwd,
    exit_code: exitCode & 0xff,
    cpu_ms: Math.round(cpuMicroseconds / 1000),
    peak_memory_bytes: after.maxRSS * 1024,
    page_faults: after.maxRSS > before.maxRSS ? after.minorPageFault - before.minorPageFault : 0,
  });
}

/**
 * Only the first call for a cell counts. The report waits for the next turn of the event loop, so that what
 * the cell's last promises print, or leave unhandled, is still part of this cell's output.
 * @type {(cell: Cell, exitCode: number, outcome?: Outcome) => void}
 */
function end(cell, exitCode, outcome) {
  cell.ending ??= setImmediate(reportEnd, cell, exitCode, outcome);
}

/**
 * Replaces any report that is already queued, since unwinding may drop that queue.
 * @type {(cell: Cell, exitCode: number, outcome?: Outcome) => void}
 */
function abandon(cell, exitCode, outcome) {
  cell.isAbandoned = true;
  clearImmediate(cell.ending);
  cell.ending = undefined;
  end(cell, exitCode, outcome);
}

/**
 * Returns whether it cut a cell short. It must use no regular expression: it may be running on top of one, and
 * V8's matcher is not re-entrant.
 */
function interrupt() {
  isInterruptDeferred = isSending;
  if (!current || isSending) return false;
  const error = Object.assign(new Error("the cell was interrupted"), { name: "Interrupted" });
  abandon(current, 1, () => describe(error, "run"));
  return true;
}

/** @param {number | string | null} [code] */
function exitCell(code) {
  if (current) abandon(current, Number(code ?? process.exitCode ?? 0));
  unwind();
}

/** @param {Request} request */
async function runCell(request) {
  /** @type {Cell} */
  const cell = { request, undo: [], usageBefore: process.resourceUsage(), isAbandoned: false };
  /** @type {import("./events.js").Stage} */
  let stage = "run";
  current = runtime.cell = cell;
  try {
    applySettings(request, cell.undo);
    stage = "compile";
    const run = compile(request.code, request.cell);
    stage = "run";
    const { value } = await run();
    const data = value === undefined ? undefined : bundle(value);
    end(
      cell,
      Number(process.exitCode ?? 0),
      data && (() => ({ type: "value", text: data["text/plain"], data })),
    );
  } catch (thrown) {
    end(cell, 1, () => describe(thrown, stage));
  }
}

/** @type {(value: unknown, options?: {raw?: boolean}) => void} */
function display(value, { raw = false } = {}) {
  if (raw && (typeof value !== "object" || value === null || Array.isArray(value))) {
    throw new TypeError("display() with raw takes an object that maps MIME types to content");
  }
  const entries = Object.entries(raw ? /** @type {object} */ (value) : bundle(value)).map(
    ([type, content]) => [
      type,
      content instanceof Uint8Array ? Buffer.from(content).toString("base64") : content,
    ],
  );
  // Between cells there is no result to add it to.
  if (current) send({ type: "display", data: Object.fromEntries(entries) });
}

/** @param {unknown} thrown */
function printUncaught(thrown) {
  if (thrown !== UNWINDING) process.stderr.write(`Uncaught ${describe(thrown, "run").traceback}\n`);
}

/** Each cell starts from a microtask, so that unwinding it cannot cut the socket's own code short. */
function serve() {
  const decoder = new StringDecoder();
  const socket = new Socket({ fd: ENGINE_FD });
  let partial = "";
  socket.on("data", (bytes) => {
    const lines = decoder.write(bytes).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) Promise.resolve(JSON.parse(line)).then(runCell);
  });
  socket.on("end", () => exitProcess(0)).on("error", () => exitProcess(0));
  send({ type: "ready", pid: process.pid });
}

async function main() {
  await onInterrupt(interrupt);
  blockOnFullPipes();
  writeThrough(process.stdout, () => 1);
  writeThrough(process.stderr, () => (current?.request.merge_output ? 1 : 2));
  process.argv.length = 2;
  installGlobals({ display });
  Object.assign(process, { exit: exitCell });
  process.on("uncaughtException", printUncaught).on("unhandledRejection", printUncaught);
  serve();
}

main();
