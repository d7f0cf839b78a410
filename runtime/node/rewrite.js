// Turns a cell into scripts whose top-level names are global variables, which outlive the cell and which a
// later cell may declare again in any way. Every line keeps its number.
"use strict";

const process = require("node:process");
const { compileFunction } = require("node:vm");

/** @typedef {any} Syntax A node of an ESTree */
/** @typedef {{start: number, end: number, text: string}} Edit */
/** @typedef {{code: string, edits: Edit[], names: string[], imports: string[]}} Draft */

/** The global through which rewritten code reaches the driver. */
const RUNTIME = "__sandlot";
const OWN_SCOPE = /Function|StaticBlock/;

/** Node carries the acorn parser for its own REPL, and offers it only as source text. */
function loadAcorn() {
  const source = /** @type {any} */ (process).binding("natives")["internal/deps/acorn/acorn/dist/acorn"];
  const parser = {};
  compileFunction(source, ["exports", "module"])(parser, {});
  return /** @type {{parse(code: string, options: object): Syntax}} */ (parser);
}

const acorn = loadAcorn();

/**
 * Throws a SyntaxError that shows the line, as Node's own does.
 * @param {string} code
 * @param {string} name
 */
function parse(code, name) {
  try {
    return acorn.parse(code, {
      ecmaVersion: "latest",
      allowAwaitOutsideFunction: true,
      allowImportExportEverywhere: true,
      allowHashBang: true,
      preserveParens: true,
    });
  } catch (thrown) {
    const { message, loc } = /** @type {any} */ (thrown);
    if (!loc) throw thrown;
    const error = new SyntaxError(message.replace(/ \(\d+:\d+\)$/, ""));
    const line = code.split(/\r\n?|\n/)[loc.line - 1];
    error.stack = `${name}:${loc.line}\n${line}\n${" ".repeat(loc.column)}^\n\n${error}`;
    throw error;
  }
}

/** @param {string} text */
function blank(text) {
  return text.replace(/./g, " ");
}

/** @type {(draft: Draft, start: number, end: number, text: string) => void} */
function replace(draft, start, end, text) {
  const padding = blank(draft.code.slice(start, end)).replace(/^ +/, (spaces) => spaces.slice(text.length));
  draft.edits.push({ start, end, text: text + padding });
}

/** @type {(draft: Draft, at: number, text: string) => void} */
function insert(draft, at, text) {
  replace(draft, at, at, text);
}

/**
 * Where a statement ends, less its semicolon.
 * @type {(draft: Draft, node: Syntax) => number}
 */
function endOf(draft, node) {
  return draft.code[node.end - 1] === ";" ? node.end - 1 : node.end;
}

/** @type {(pattern: Syntax) => string[]} */
function boundNames(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.left ?? pattern.argument ?? pattern.value];
  return parts.flatMap(boundNames);
}

/**
 * @typedef {object} Place
 * @property {Syntax} parent
 * @property {boolean} isTop Directly in the cell
 * @property {boolean} inFunction
 */

/**
 * A rule edits what precedes a node's children, and may return a function that edits what follows them, so
 * edits are made in the order of the text.
 * @typedef {(draft: Draft, node: Syntax, place: Place) => (() => void) | void} Rule
 */

/** @type {Rule} */
function assignInstead(draft, node, { parent, isTop, inFunction }) {
  if (node.kind === "var" ? inFunction : !isTop || node.kind.endsWith("using")) return;
  draft.names.push(...node.declarations.flatMap((/** @type {Syntax} */ each) => boundNames(each.id)));
  const inLoopHead = parent.init === node || parent.left === node;
  replace(draft, node.start, node.start + node.kind.length, inLoopHead ? "" : "0,(");
  if (inLoopHead) return;
  return () => replace(draft, endOf(draft, node), node.end, ");");
}

/** @type {Rule} */
function hoistImport(draft, node, { isTop }) {
  if (!isTop) return;
  const wanted = [];
  const assignments = [];
  for (const { type, local, imported } of node.specifiers) {
    const name = type === "ImportDefaultSpecifier" ? "default" : (imported?.name ?? imported?.value);
    if (name) wanted.push(name);
    draft.names.push(local.name);
    assignments.push(`${local.name} = ${RUNTIME}_module${name ? `[${JSON.stringify(name)}]` : ""};`);
  }
  const load = `await ${RUNTIME}.importNames(${JSON.stringify(node.source.value)}, ${JSON.stringify(wanted)})`;
  draft.imports.push(`{ const ${RUNTIME}_module = ${load}; ${assignments.join(" ")} }`);
  replace(draft, node.start, node.end, ";");
}

/** @type {Record<string, Rule | undefined>} */
const RULES = {
  VariableDeclaration: assignInstead,
  ImportDeclaration: hoistImport,
  ClassDeclaration(draft, node, { isTop }) {
    if (!isTop || !node.id) return;
    draft.names.push(node.id.name);
    insert(draft, node.start, `${node.id.name} = `);
    return () => insert(draft, node.end, ";");
  },
  ExportNamedDeclaration(draft, node) {
    replace(draft, node.start, node.declaration?.start ?? node.end, ";");
  },
  ExportDefaultDeclaration(draft, node) {
    const isNamed = node.declaration.id && node.declaration.type.endsWith("Declaration");
    replace(draft, node.start, node.declaration.start, isNamed ? ";" : ";0,");
    return () => insert(draft, node.end, ";");
  },
  ImportExpression(draft, node) {
    replace(draft, node.start, node.start + "import".length, `${RUNTIME}.import`);
  },
  MetaProperty(draft, node) {
    if (node.meta.name === "import") replace(draft, node.start, node.end, `${RUNTIME}.meta`);
  },
  // Code that was waiting when its cell was interrupted must never wake. This form adds no microtask otherwise.
  AwaitExpression(draft, node) {
    insert(draft, node.start, `${RUNTIME}.pass(${RUNTIME}.wakes(${RUNTIME}.cell, `);
    return () => insert(draft, node.end, `) ? ${RUNTIME}.awaited : await ${RUNTIME}.never())`);
  },
  VariableDeclarator(draft, node, { parent, isTop }) {
    if (isTop && parent.kind === "let" && !node.init) return () => insert(draft, node.end, " = void 0");
  },
};

/** @type {(draft: Draft, node: Syntax, place: Place) => void} */
function visit(draft, node, place) {
  const leave = RULES[node.type]?.(draft, node, place);
  const inner = {
    parent: node,
    isTop: place.isTop && /^Export|^VariableDeclaration$/.test(node.type),
    inFunction: place.inFunction || OWN_SCOPE.test(node.type),
  };
  // A shorthand property lists one node twice.
  const children = [...new Set(Object.values(node).flat())].filter(
    (child) => typeof child?.type === "string",
  );
  for (const child of children.sort((a, b) => a.start - b.start)) visit(draft, child, inner);
  leave?.();
}

/**
 * The edited text of a range that no edit straddles. Uses up the edits.
 * @type {(draft: Draft, start: number, end: number) => string}
 */
function render(draft, start, end) {
  let text = "";
  let at = start;
  for (const edit of draft.edits.splice(0)) {
    text += draft.code.slice(at, edit.start) + edit.text;
    at = edit.end;
  }
  return text + draft.code.slice(at, end);
}

/**
 * A call's promise is awaited, so that a cell ending in `main()` lasts as long as main does.
 * @type {(draft: Draft, node: Syntax, place: Place) => void}
 */
function returnValue(draft, node, place) {
  insert(draft, node.start, ";return {value:(");
  visit(draft, node, place);
  replace(draft, endOf(draft, node), node.end, `), isCall: ${node.expression.type === "CallExpression"}};`);
}

/**
 * Both scripts begin one line before the cell does. `functions` declares the cell's functions, and `body` is
 * the rest, as an async function that returns `{value, isCall}` if the cell ends in an expression.
 * @param {string} source
 * @param {string} name
 */
function rewrite(source, name) {
  const code = source.replace(/^#!/, "//");
  const program = parse(code, name);
  /** @type {Draft} */
  const draft = { code, edits: [], names: [], imports: [] };
  const place = { parent: program, isTop: true, inFunction: false };
  const last = program.body.findLast((/** @type {Syntax} */ node) => node.type !== "EmptyStatement");
  const strict = program.body[0]?.directive === "use strict" ? '"use strict";' : "";
  let functions = "";
  let body = "";
  let at = 0;
  for (const node of program.body) {
    if (node === last && node.type === "ExpressionStatement") returnValue(draft, node, place);
    else visit(draft, node, place);
    const text = render(draft, at, node.end);
    const declared = node.declaration ?? node;
    const isFunction = declared.type === "FunctionDeclaration" && declared.id;
    functions += isFunction ? text : blank(text);
    body += isFunction ? `;${blank(text)}` : text;
    at = node.end;
  }
  return {
    names: draft.names,
    functions: `${strict}\n${functions}`,
    body: `(async () => {${strict}${draft.imports.join("")}\n${body}\n})`,
  };
}

module.exports = { RUNTIME, rewrite };
