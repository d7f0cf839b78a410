// Building the page. Strings become text nodes and properties, never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<NoInfer<HTMLElementTagNameMap[Tag]>>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

/** @param {Child[]} children */
export const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @param {string} className @param {Child[]} children */
export const styled = (className, ...children) => element("span", { className }, ...children);

/** @param {Child[]} children */
export const bar = (...children) => element("div", { className: "bar" }, ...children);

/** @param {string} content @param {string} className */
export const block = (content, className = "") => element("pre", { className, tabIndex: 0 }, content);

/** @param {Child} label @param {string[]} steps of the page's address */
export const link = (label, ...steps) => element("a", { href: address(...steps) }, label);

/** @param {string[]} steps */
export const address = (...steps) => `#/${steps.map(encodeURIComponent).join("/")}`;

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick) => element("button", { type: "button", onclick }, label);

/** @param {() => unknown} submit @param {Child[]} children */
export function form(submit, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return element("form", { onsubmit }, ...children);
}

/**
 * A table that can be shown again and again. What has not changed stays in place, with its focus and selection.
 * @template Item
 * @param {Record<string, (item: Item) => Child>} columns by heading
 * @param {(item: Item) => string} keyOf
 * @param {string} whenEmpty
 */
export function table(columns, keyOf, whenEmpty) {
  const body = element("tbody");
  const headings = Object.keys(columns).map((heading) => element("th", { scope: "col" }, heading));
  const grid = element("table", { hidden: true }, element("thead", {}, element("tr", {}, ...headings)), body);
  const empty = element("p", { className: "faint", hidden: true }, whenEmpty);
  /** @type {Map<string, HTMLTableRowElement>} */
  let rows = new Map();

  /** @param {Item} item @returns {[string, HTMLTableRowElement]} */
  function rowFor(item) {
    const cells = Object.values(columns).map((render) => element("td", {}, render(item)));
    const row = rows.get(keyOf(item)) ?? element("tr", {}, ...cells);
    cells.forEach((cell, index) => cell.isEqualNode(row.cells[index]) || row.cells[index].replaceWith(cell));
    return [keyOf(item), row];
  }

  /** @param {Item[]} items */
  function show(items) {
    const wanted = new Map(items.map(rowFor));
    for (const [key, row] of rows) if (!wanted.has(key)) row.remove();
    let next = body.firstElementChild;
    for (const row of wanted.values()) {
      if (row === next) next = next.nextElementSibling;
      else body.insertBefore(row, next);
    }
    rows = wanted;
    grid.hidden = items.length === 0;
    empty.hidden = items.length > 0;
  }

  return { node: element("div", { className: "scroll" }, grid, empty), show };
}
