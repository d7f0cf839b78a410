// Stops running JavaScript without ending the process.
//
// A busy main thread never gets to a signal listener, and vm's breakOnSigint covers only the code before a
// cell's first await. So a worker takes SIGINT, by sleeping under breakOnSigint, and calls into the main
// thread through the inspector, which V8 serves even in the middle of a loop.
"use strict";

const { Session } = require("node:inspector");
const process = require("node:process");
const { setTimeout } = require("node:timers/promises");
const { Script } = require("node:vm");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const HANDLER = "sandlot.interrupt";
const REPLY_MS = 1000;
const UNWINDING = new Error("unwinding");
// The steps of one interrupt, in memory that both threads share.
const [ASKED, CARRY_ON, TERMINATE, POSTED] = [0, 1, 2, 3];
/** @type {Int32Array} */
const shared = isMainThread ? new Int32Array(new SharedArrayBuffer(8)) : workerData;
const step = shared.subarray(0, 1);
/** 1 while the main thread waits in `unwind`. */
const isUnwindWanted = shared.subarray(1);

/** @param {number} next */
function advance(next) {
  Atomics.store(step, 0, next);
  Atomics.notify(step, 0);
}

/**
 * Node aborts if callbacks that it entered are never left; handling an uncaught exception makes it forget
 * them. The process must have a listener for those, which is to ignore UNWINDING.
 */
function forgetCallbacks() {
  /** @type {any} */ (process)._fatalException(UNWINDING);
}

/**
 * Abandons all the JavaScript now on the stack, running no `catch` or `finally`, and returns to the event
 * loop.
 */
function unwind() {
  Atomics.store(isUnwindWanted, 0, 1);
  Atomics.notify(isUnwindWanted, 0);
  for (;;);
}

/** Whether the signal came in the middle of the user's code, rather than Node's or the driver's, or none. */
function isUserCodeRunning() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, frames) => frames.map((frame) => frame.getFileName());
  const files = /** @type {string[]} */ (/** @type {unknown} */ (new Error().stack));
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return files.some((file) => file && !file.startsWith("node:") && !file.startsWith(__dirname));
}

/**
 * Terminating from here would end only the inspector's own call. So the worker queues the request to
 * terminate, and this waits until it is queued, since it must be served before any other code runs.
 * @param {() => boolean} handler
 */
function answerWorker(handler) {
  let shouldTerminate = false;
  try {
    shouldTerminate = Atomics.exchange(isUnwindWanted, 0, 0) === 1 || (handler() && isUserCodeRunning());
    if (shouldTerminate) forgetCallbacks();
  } finally {
    advance(shouldTerminate ? TERMINATE : CARRY_ON);
    // Not Atomics.wait: the interrupted code may be in one, and V8 corrupts its heap when they nest.
    const end = process.uptime() + 1;
    while (Atomics.load(step, 0) === TERMINATE && process.uptime() < end);
  }
}

/** Node takes SIGINT back from the worker when a listener for it is added, so this hides such listeners. */
function hideSigintListeners() {
  const emitter = /** @type {NodeJS.EventEmitter} */ (process);
  for (const event of ["newListener", "removeListener"]) {
    const listeners = emitter.listeners(event);
    emitter.removeAllListeners(event);
    emitter.on(event, (type, ...rest) => {
      if (type !== "SIGINT") listeners.forEach((listener) => listener.call(process, type, ...rest));
    });
  }
}

/**
 * Calls the handler at each SIGINT, on top of whatever is running. Resolves once that holds.
 * @param {() => boolean} handler Says whether to unwind the user's code
 */
function onInterrupt(handler) {
  hideSigintListeners();
  // As Node's REPL does. From now on a SIGINT that finds the worker awake is dropped, where it would be fatal.
  /** @type {any} */ (process).binding("contextify").startSigintWatchdog();
  Object.defineProperty(globalThis, Symbol.for(HANDLER), { value: () => answerWorker(handler) });
  const worker = new Worker(__filename, { workerData: shared, stdout: true, stderr: true });
  return new Promise((resolve, reject) => worker.once("message", resolve).once("error", reject));
}

/** @param {() => void} action */
function runUntilSigint(action) {
  Object.assign(globalThis, { action });
  try {
    new Script("action()").runInThisContext({ breakOnSigint: true });
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ERR_SCRIPT_EXECUTION_INTERRUPTED") throw error;
  }
}

async function callMainThread() {
  const session = new Session();
  /** @type {(method: string, parameters?: object) => Promise<unknown>} */
  const post = (method, parameters) => new Promise((resolve) => session.post(method, parameters, resolve));
  session.connectToMainThread();
  advance(ASKED);
  const replies = [post("Runtime.evaluate", { expression: `this[Symbol.for("${HANDLER}")]()` })];
  Atomics.wait(step, 0, ASKED);
  if (Atomics.load(step, 0) === TERMINATE) replies.push(post("Runtime.terminateExecution"));
  advance(POSTED);
  // A late reply would run on top of the next sleep, and V8 aborts if a SIGINT breaks it off there.
  await Promise.race([Promise.all(replies), setTimeout(REPLY_MS)]);
  // Node waits at exit for a session that is still connected.
  session.disconnect();
}

async function relaySignals() {
  parentPort?.postMessage("listening");
  for (;;) {
    runUntilSigint(() => {
      Atomics.wait(isUnwindWanted, 0, 0);
    });
    await callMainThread();
  }
}

if (!isMainThread) relaySignals();

module.exports = { UNWINDING, onInterrupt, unwind };
