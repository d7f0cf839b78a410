// A value as a MIME bundle.
"use strict";

const { inspect } = require("node:util");

const MAX_JSON_LENGTH = 1 << 20;
const MAX_JSON_DEPTH = 64;

/**
 * Whether it is shallow plain data, which also rules out cycles. Calls no getter.
 * @param {unknown} value
 * @param {{left: number}} budget Roughly, characters of JSON
 * @returns {boolean}
 */
function isSmallJson(value, budget, depth = 0) {
  budget.left -= typeof value === "string" ? value.length + 3 : 4;
  if (budget.left < 0 || depth > MAX_JSON_DEPTH) return false;
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (typeof value !== "object") return Number.isFinite(value);
  if (Array.isArray(value) && value.length > budget.left) return false;
  if (![Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value))) return false;
  return Object.keys(value).every((key) =>
    isSmallJson(Object.getOwnPropertyDescriptor(value, key)?.value, budget, depth + 1),
  );
}

/**
 * @param {unknown} value
 * @returns {{"text/plain": string, "application/json"?: unknown}}
 */
function bundle(value) {
  const text = { "text/plain": inspect(value, { depth: 4 }) };
  const fits = typeof value === "object" && value !== null && isSmallJson(value, { left: MAX_JSON_LENGTH });
  return fits ? { ...text, "application/json": value } : text;
}

module.exports = { bundle };
