// The client for the REST API. The key lives in this tab's session storage, and travels only in a header.

const KEY_ITEM = "sandlot-key";

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;

/** @param {string | null} key */
export function setKey(key) {
  if (key === null) sessionStorage.removeItem(KEY_ITEM);
  else sessionStorage.setItem(KEY_ITEM, key);
}

/** @param {string} id */
export const sandboxPath = (id) => `sandboxes/${encodeURIComponent(id)}`;

/**
 * @typedef {object} Options
 * @property {string} [method] POST if there is a body, else GET
 * @property {Record<string, string>} [query]
 * @property {object} [json]
 * @property {BodyInit} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/** @param {string} path beneath /v1/ @param {Options} options */
export async function request(
  path,
  { method, query, json, body = JSON.stringify(json), headers, signal } = {},
) {
  const response = await fetch(`v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`, {
    method: method ?? (body === undefined ? "GET" : "POST"),
    headers: { ...headers, Authorization: `Bearer ${sessionStorage.getItem(KEY_ITEM)}` },
    cache: "no-store",
    body,
    signal,
  });
  if (response.ok) return response;
  // A proxy in between does not answer in JSON.
  const failure = await response.json().catch(() => null);
  throw new ApiError(response.status, failure?.error?.message ?? `the server answered ${response.status}`);
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function call(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}

/**
 * Server-sent events, up to the `result`. EventSource can send neither a key nor a body.
 * @param {string} path @param {Options} options @returns {AsyncGenerator<[string, any]>}
 */
export async function* events(path, options) {
  const response = await request(path, options);
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (unread + piece.value).split("\n\n");
    unread = blocks.pop() ?? "";
    for (const block of blocks) {
      const [, name, data] = /(?:^|\n)event: ([^\n]*)[^]*?\ndata: ([^\n]*)/.exec(block) ?? [];
      if (name === "failure") throw new Error(JSON.parse(data).error.message);
      if (name) yield [name, JSON.parse(data)];
      if (name === "result") return;
    }
  }
  throw new Error("the connection ended before the result came");
}
