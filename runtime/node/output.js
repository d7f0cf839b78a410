// Output that has left the process by the time a write returns, so that no exit or kill loses it.
"use strict";

const { writeSync } = require("node:fs");
const process = require("node:process");

/**
 * Node queues in memory what a full pipe will not take; this makes it wait instead. Each stream is still made
 * on first use, because making one costs start-up time.
 */
function blockOnFullPipes() {
  for (const name of ["stdout", "stderr"]) {
    const original = Object.getOwnPropertyDescriptor(process, name);
    const get = () => {
      const stream = original?.get?.call(process);
      stream._handle?.setBlocking?.(true);
      Object.defineProperty(process, name, { ...original });
      return stream;
    };
    Object.defineProperty(process, name, { ...original, get });
  }
}

/**
 * Writes all of the bytes, even to a descriptor that does not block.
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function writeAll(fd, bytes) {
  for (let offset = 0; offset < bytes.length;) {
    try {
      offset += writeSync(fd, bytes, offset);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

/**
 * Sends a stream's writes straight to a descriptor. A stream that is interrupted in mid-write waits for ever
 * for that write to end, whereas this keeps no state.
 * @param {NodeJS.WriteStream} stream
 * @param {() => number} chooseFd
 */
function writeThrough(stream, chooseFd) {
  /** @type {(chunk: string | Uint8Array, ...rest: any[]) => boolean} */
  stream.write = (chunk, ...rest) => {
    const encoding = typeof rest[0] === "string" ? /** @type {BufferEncoding} */ (rest[0]) : "utf8";
    const callback = rest.at(-1);
    writeAll(chooseFd(), typeof chunk === "string" ? Buffer.from(chunk, encoding) : Buffer.from(chunk));
    if (typeof callback === "function") process.nextTick(callback, null);
    return true;
  };
}

module.exports = { blockOnFullPipes, writeAll, writeThrough };
