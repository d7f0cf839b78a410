// A sandbox's files: a folder's listing, or one file.
import { call, request, sandboxPath } from "./api.js";
import { address, bar, block, button, element, link, styled, table } from "./dom.js";
import { localTime, size } from "./format.js";
import { reportingErrors } from "./errors.js";

const TEXT_BYTES = 256 << 10;
const PICTURE_BYTES = 20 << 20;

/**
 * @typedef {{name: string, path: string, type: string, size: number, mode: string, modified_at: string,
 *   target?: string, target_type?: string | null}} Entry
 * @typedef {{id: string, root: HTMLElement, signal: AbortSignal}} View
 */

/** @param {Entry} entry */
const isFolder = (entry) => (entry.target_type ?? entry.type) === "directory";

/** @param {string} id @param {string} path */
function breadcrumbs(id, path) {
  const names = path.split("/").filter(Boolean);
  const links = names.flatMap((name, index) => [
    index > 0 && "/",
    link(name, "sandbox", id, "files", `/${names.slice(0, index + 1).join("/")}`),
  ]);
  return element("h2", {}, link("/", "sandbox", id, "files", "/"), ...links);
}

/** A blob has this page's origin, so it gets a type that a browser will not run. @param {View} view @param {Entry} file */
async function blobAddress({ id, signal }, file) {
  const response = await request(`${sandboxPath(id)}/files`, { query: { path: file.path }, signal });
  const url = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

/** @param {View} view @param {Entry} file */
async function content(view, file) {
  if (/\.(png|jpe?g|gif|webp)$/i.test(file.name) && file.size <= PICTURE_BYTES) {
    return element("img", { src: await blobAddress(view, file), alt: file.name });
  }
  if (file.size === 0) return styled("faint", "This file is empty.");
  const options = {
    query: { path: file.path },
    headers: { Range: `bytes=0-${TEXT_BYTES - 1}` },
    signal: view.signal,
  };
  const text = await (await request(`${sandboxPath(view.id)}/files`, options)).text();
  if (text.includes("\0")) return styled("faint", "This file is not text.");
  return element(
    "div",
    {},
    block(text),
    file.size > TEXT_BYTES && styled("faint", `The first ${size(TEXT_BYTES)}.`),
  );
}

/** @param {View} view @param {Entry} file */
async function showFile(view, file) {
  const download = reportingErrors(async () =>
    element("a", { href: await blobAddress(view, file), download: file.name }).click(),
  );
  const remove = reportingErrors(async () => {
    if (!confirm(`Delete ${file.path}?`)) return;
    await call(`${sandboxPath(view.id)}/files`, { method: "DELETE", query: { path: file.path } });
    location.hash = address("sandbox", view.id, "files", file.path.replace(/[^/]*$/, ""));
  });
  view.root.append(
    bar(
      breadcrumbs(view.id, file.path),
      styled("faint", size(file.size)),
      button("Download", download),
      button("Delete file", remove),
    ),
  );
  view.root.append(await content(view, file));
}

/** @param {View} view @param {Entry} folder */
async function showFolder({ id, root, signal }, folder) {
  const entries = table(
    {
      Name: (/** @type {Entry} */ entry) =>
        link(entry.name + (isFolder(entry) ? "/" : ""), "sandbox", id, "files", entry.path),
      Size: (entry) => (entry.target ? `→ ${entry.target}` : entry.type === "file" && size(entry.size)),
      Mode: (entry) => entry.mode,
      Changed: (entry) => localTime(entry.modified_at),
    },
    (entry) => entry.path,
    "This folder is empty.",
  );
  const more = element("p", { className: "faint", hidden: true }, "This folder holds more than is shown.");
  async function refresh() {
    /** @type {{items: Entry[], truncated: boolean}} */
    const listing = await call(`${sandboxPath(id)}/dir`, { query: { path: folder.path }, signal });
    entries.show(listing.items.toSorted((a, b) => Number(isFolder(b)) - Number(isFolder(a))));
    more.hidden = !listing.truncated;
  }

  const chooser = element("input", { type: "file", multiple: true, hidden: true });
  chooser.onchange = reportingErrors(async () => {
    const chosen = [...(chooser.files ?? [])];
    chooser.value = "";
    for (const file of chosen) {
      await call(`${sandboxPath(id)}/files`, {
        method: "PUT",
        query: { path: `${folder.path}/${file.name}` },
        body: file,
      });
    }
    await refresh();
  });
  const tools = [
    button("Refresh", reportingErrors(refresh)),
    button("Upload", () => chooser.click()),
    chooser,
  ];
  root.append(bar(breadcrumbs(id, folder.path), ...tools), entries.node, more);
  await refresh();
}

/** @type {import("./sandbox.js").Tab} */
export async function showFiles(root, signal, { id }, path = ".") {
  /** @type {Entry} */
  const entry = await call(`${sandboxPath(id)}/files/stat`, { query: { path }, signal });
  entry.path = entry.path.replace(/(.)\/\.?$/, "$1");
  await (isFolder(entry) ? showFolder : showFile)({ id, root, signal }, entry);
}
