// A value as a MIME bundle.
"use strict";

const { inspect } = require("node:util");

const MAX_JSON_LENGTH = 1 << 20;
const MAX_JSON_DEPTH = 64;

/**
 * Whether the value is shallow plain data, which also rules out cycles. Calls no getter.
 * @param {unknown} value
 * @param {{left: number}} budget Roughly, characters of JSON
 * @returns {boolean}
 */
function isSmallJson(value, budget, depth = 0) {
  budget.left -= typeof value === "string" ? value.length + 3 : 4;
  if (budget.left < 0 || depth > MAX_JSON_DEPTH) return false;
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  // Many parsers, the engine's too, refuse an integer that overflows 64 bits, and a NUL in a key.
  if (typeof value !== "object") return typeof value === "number" && Math.abs(value) < 2 ** 63;
  if (Array.isArray(value) && value.length > budget.left) return false;
  if (![Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value))) return false;
  return Object.keys(value).every((key) => {
    const member = Object.getOwnPropertyDescriptor(value, key)?.value;
    return !key.includes("\0") && isSmallJson(member, budget, depth + 1);
  });
}

/**
 * @param {unknown} value
 * @returns {{"text/plain": string, "application/json"?: unknown}}
 */
function bundle(value) {
  const text = { "text/plain": inspect(value, { depth: 4 }) };
  const fits = typeof value === "object" && value !== null && isSmallJson(value, { left: MAX_JSON_LENGTH });
  // A copy, because the value may change before it is sent.
  return fits ? { ...text, "application/json": JSON.parse(JSON.stringify(value)) } : text;
}

module.exports = { bundle };
