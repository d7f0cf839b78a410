// Turns a cell into scripts whose top-level names are global variables, which outlive the cell and which a
// later cell may declare again in any way. Every line keeps its number.
"use strict";

const process = require("node:process");
const { compileFunction } = require("node:vm");

/** @typedef {any} Syntax A node of an ESTree */
/** @typedef {{start: number, end: number, text: string}} Edit */
/** @typedef {{code: string, edits: Edit[], names: string[], imports: string[]}} Editor */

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

/** @type {(editor: Editor, start: number, end: number, text: string) => void} */
function replace(editor, start, end, text) {
  const padding = blank(editor.code.slice(start, end)).replace(/^ +/, (spaces) => spaces.slice(text.length));
  editor.edits.push({ start, end, text: text + padding });
}

/** @type {(editor: Editor, at: number, text: string) => void} */
function insert(editor, at, text) {
  replace(editor, at, at, text);
}

/**
 * Where a statement ends, less its semicolon.
 * @type {(editor: Editor, node: Syntax) => number}
 */
function endOf(editor, node) {
  return editor.code[node.end - 1] === ";" ? node.end - 1 : node.end;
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
 * @typedef {(editor: Editor, node: Syntax, place: Place) => (() => void) | void} Rule
 */

/** @type {Rule} */
function assignInstead(editor, node, { parent, isTop, inFunction }) {
  if (node.kind === "var" ? inFunction : !isTop || node.kind.endsWith("using")) return;
  editor.names.push(...node.declarations.flatMap((/** @type {Syntax} */ each) => boundNames(each.id)));
  const inLoopHead = parent.init === node || parent.left === node;
  replace(editor, node.start, node.start + node.kind.length, inLoopHead ? "" : "0,(");
  if (inLoopHead) return;
  return () => replace(editor, endOf(editor, node), node.end, ");");
}

/** @type {Rule} */
function hoistImport(editor, node, { isTop }) {
  if (!isTop) return;
  const wanted = [];
  const assignments = [];
  for (const { type, local, imported } of node.specifiers) {
    const name = type === "ImportDefaultSpecifier" ? "default" : (imported?.name ?? imported?.value);
    if (name) wanted.push(name);
    editor.names.push(local.name);
    assignments.push(`${local.name} = ${RUNTIME}_module${name ? `[${JSON.stringify(name)}]` : ""};`);
  }
  const load = `await ${RUNTIME}.importNames(${JSON.stringify(node.source.value)}, ${JSON.stringify(wanted)})`;
  editor.imports.push(`{ const ${RUNTIME}_module = ${load}; ${assignments.join(" ")} }`);
  replace(editor, node.start, node.end, ";");
}

/** @type {Record<string, Rule | undefined>} */
const RULES = {
  VariableDeclaration: assignInstead,
  ImportDeclaration: hoistImport,
  ClassDeclaration(editor, node, { isTop }) {
    if (!isTop || !node.id) return;
    editor.names.push(node.id.name);
    insert(editor, node.start, `${node.id.name} = `);
    return () => insert(editor, node.end, ";");
  },
  ExportNamedDeclaration(editor, node) {
    replace(editor, node.start, node.declaration?.start ?? node.end, ";");
  },
  ExportDefaultDeclaration(editor, node) {
    const isNamed = node.declaration.id && node.declaration.type.endsWith("Declaration");
    replace(editor, node.start, node.declaration.start, isNamed ? ";" : ";0,");
    return () => insert(editor, node.end, ";");
  },
  ImportExpression(editor, node) {
    replace(editor, node.start, node.start + "import".length, `${RUNTIME}.import`);
  },
  MetaProperty(editor, node) {
    if (node.meta.name === "import") replace(editor, node.start, node.end, `${RUNTIME}.meta`);
  },
  // Code that was waiting when its cell was interrupted must never wake. This form adds no microtask otherwise.
  AwaitExpression(editor, node) {
    insert(editor, node.start, `${RUNTIME}.pass(${RUNTIME}.wakes(${RUNTIME}.cell, `);
    return () => insert(editor, node.end, `) ? ${RUNTIME}.awaited : await ${RUNTIME}.never())`);
  },
  VariableDeclarator(editor, node, { parent, isTop }) {
    if (isTop && parent.kind === "let" && !node.init) return () => insert(editor, node.end, " = void 0");
  },
};

/** @type {(editor: Editor, node: Syntax, place: Place) => void} */
function visit(editor, node, place) {
  const leave = RULES[node.type]?.(editor, node, place);
  const inner = {
    parent: node,
    isTop: place.isTop && /^Export|^VariableDeclaration$/.test(node.type),
    inFunction: place.inFunction || OWN_SCOPE.test(node.type),
  };
  // A shorthand property lists one node twice.
  const children = [...new Set(Object.values(node).flat())].filter(
    (child) => typeof child?.type === "string",
  );
  for (const child of children.sort((a, b) => a.start - b.start)) visit(editor, child, inner);
  leave?.();
}

/**
 * The edited text of a range that no edit straddles. Uses up the edits.
 * @type {(editor: Editor, start: number, end: number) => string}
 */
function render(editor, start, end) {
  let text = "";
  let at = start;
  for (const edit of editor.edits.splice(0)) {
    text += editor.code.slice(at, edit.start) + edit.text;
    at = edit.end;
  }
  return text + editor.code.slice(at, end);
}

/**
 * A call's promise is awaited, so that a cell ending in `main()` lasts as long as main does.
 * @type {(editor: Editor, node: Syntax, place: Place) => void}
 */
function returnValue(editor, node, place) {
  insert(editor, node.start, ";return {value:(");
  visit(editor, node, place);
  replace(editor, endOf(editor, node), node.end, `), isCall: ${node.expression.type === "CallExpression"}};`);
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
  /** @type {Editor} */
  const editor = { code, edits: [], names: [], imports: [] };
  const place = { parent: program, isTop: true, inFunction: false };
  const last = program.body.findLast((/** @type {Syntax} */ node) => node.type !== "EmptyStatement");
  const strict = program.body[0]?.directive === "use strict" ? '"use strict";' : "";
  let functions = "";
  let body = "";
  let at = 0;
  for (const node of program.body) {
    if (node === last && node.type === "ExpressionStatement") returnValue(editor, node, place);
    else visit(editor, node, place);
    const text = render(editor, at, node.end);
    const declared = node.declaration ?? node;
    const isFunction = declared.type === "FunctionDeclaration" && declared.id;
    functions += isFunction ? text : blank(text);
    body += isFunction ? `;${blank(text)}` : text;
    at = node.end;
  }
  return {
    names: editor.names,
    functions: `${strict}\n${functions}`,
    body: `(async () => {${strict}${editor.imports.join("")}\n${body}\n})`,
  };
}

module.exports = { RUNTIME, rewrite };
