"""What a cell of a JavaScript or TypeScript context can do, through the server."""

import pytest


@pytest.fixture
def cell(box):
    return box.new_context("javascript")


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["1+1"], "2"),
        ([""], None),
        (["'text'"], "'text'"),
        (["{a: 1}"], "{ a: 1 }"),
        (["\ufeff#!/usr/bin/env node\r\nconst a = 2\r\na // end"], "2"),
        (
            [
                "const a = 1",
                "const a = 2",
                "let a = a + 1",
                "function a() { return 4 }",
                "var a = a() + 1",
                "a",
            ],
            "5",
        ),
        (["let a = 1", "let a, b", "a"], None),
        (["const {a, b: [c, , ...d], e = 5} = {a: 1, b: [2, 0, 3]}", "[a, c, d, e]"], "[ 1, 2, [ 3 ], 5 ]"),
        (["class A { x = 1 }", "class A { x = 2 }\n[1].length", "new A().x"], "2"),
        (["function f() { return g() }\nfunction g() { return 1 }", "function g() { return 2 }", "f()"], "2"),
        (["const v = f()\nfunction f() { return 3 }\n(v)"], "3"),
        (
            ["for (var i = 0; i < 3; i++) { var j = i; let k }\nfor (var p of [7]);", "[i, j, p, typeof k]"],
            "[ 3, 2, 7, 'undefined' ]",
        ),
        (["const a = await Promise.resolve(4)\nawait null\nlet b = await a", "a + await b"], "8"),
        (["async function main() { await new Promise(r => setTimeout(r, 20)); return 6 }\nmain()"], "6"),
        (["p = new Promise(() => {})"], "Promise { <pending> }"),
        (["const crypto = require('crypto')", "typeof crypto.createHash"], "'function'"),
        (["function process(x) { return x }", "process(3)"], "3"),
        (
            [
                "import fs, {existsSync as has} from 'fs'\nimport * as os from 'node:os'",
                "[has('.'), typeof fs.rm, os.EOL]",
            ],
            r"[ true, 'function', '\n' ]",
        ),
        (
            [
                "export const a = 1\nexport function f() { return 2 }\n"
                "export default class B {}\nexport {a as z}",
                "a + f() + B.name",
            ],
            "'3B'",
        ),
        (["(await import('path')).sep + `import('x')`"], "\"/import('x')\""),
        (["require.main === module"], "true"),
        (
            [
                "const o = []; (async () => { await 0; o.push(1) })();"
                " Promise.resolve().then(() => o.push(2)); await 0; o"
            ],
            "[ 1, 2 ]",
        ),
        (["const s = '" + "é" * 300000 + "'", "s.length"], "300000"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_value(cell, cells, value):
    for code in cells:
        result = cell(code)
        assert result["error"] is None
    assert result["value"] == value


def test_rich_output(cell):
    assert cell("({a: [1, '\\ud800', '\\\\ud800😀']})")["value_data"]["application/json"] == {
        "a": [1, "\ufffd", "\\ud800😀"]
    }
    for code in ["c = {}; c.c = c; c", "[1n]", "[NaN]", "[1e20]", "new Map()"]:
        assert list(cell(code)["value_data"]) == ["text/plain"]
    shown = cell("display([1]); display({'image/png': Buffer.from('abc')}, {raw: true})")["displays"]
    assert shown == [{"text/plain": "[ 1 ]", "application/json": [1]}, {"image/png": "YWJj"}]


def test_errors(cell):
    result = cell("const k = 1\nawait 0\nnull.x")
    assert (result["exit_code"], result["error"]["name"], result["stage"]) == (1, "TypeError", "run")
    assert "<cell 1>:3" in result["error"]["traceback"]
    assert "evaluate.js" not in result["error"]["traceback"]
    result = cell("console.log('no')\nlet = = 1")
    assert (result["stdout"], result["stage"]) == ("", "compile")
    assert cell("throw 'plain'")["error"]["value"] == "plain"
    assert "nope" in cell("import {nope} from 'fs'")["error"]["value"]
    assert cell("k")["value"] == "1"


@pytest.mark.parametrize(
    "code",
    [
        "while (true) {}",
        "await 0; while (true) {}",
        "await new Promise(() => {})",
        "for (;;) try { for (;;); } catch {}",
        "for (;;) await 0",
        "for (;;) 'ab'.repeat(1e4).replace(/(a|c)+b/g, x => x)",
        "for (;;) console.log(k)",
        "for (;;) display(k)",
        "for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1)",
        "await new Promise(r => setTimeout(r, 1)); for (;;);",
        "await new Promise(() => setTimeout(() => { for (;;); }))",
        "await new Promise(() => setImmediate(() => { for (;;); }))",
        "await new Promise(() => process.nextTick(() => { for (;;); }))",
        "await new Promise(() => require('fs').stat('.', () => { for (;;); }))",
        "setImmediate(() => { for (;;); })",
        "(async () => { for (;;) await 0 })(); 1",
        "process.on('SIGINT', () => {}); for (;;);",
        "/(a+)+b/.test('a'.repeat(60))",
        "for (;;) { await new Promise(r => setTimeout(r, 5)); console.log('tick') }",
    ],
)
def test_timeout_keeps_variables(cell, code):
    cell("const k = 8")
    for _ in range(2):
        assert cell(code, timeout=0.15)["error"]["name"] == "Interrupted"
        after = cell(
            "await new Promise(r => setTimeout(r, 30)); await new Promise(setImmediate); console.log(k)"
        )
        assert (after["stdout"], after["stderr"]) == ("8\n", "")


def test_interrupts_in_quick_succession_keep_variables(box, cell):
    pid = cell.value("const k = 8; process.pid")
    uneven_pause = "for ((j = i % 40; j--; )); do :; done"
    box.run(command=f"for i in {{1..10000}}; do kill -INT {pid}; {uneven_pause}; done; sleep 0.1")
    assert cell("for (;;);", timeout=0.001)["state"] == "kept"
    assert cell.value("k") == "8"


@pytest.mark.parametrize(
    "code",
    [
        "try { process.exit(3) } catch { console.log('caught') } console.log('after')",
        "await 0; process.exit(3)",
        "await new Promise(() => setTimeout(() => process.exit(3)))",
        "await new Promise(() => setImmediate(() => process.exit(3)))",
        "process.exitCode = 3",
    ],
)
def test_exit_ends_only_the_cell(cell, code):
    result = cell("let k = 1;" + code)
    assert (result["exit_code"], result["error"], result["stdout"], result["stderr"]) == (3, None, "", "")
    result = cell("k")
    assert (result["exit_code"], result["value"]) == (0, "1")


def test_late_errors_are_printed(cell):
    assert "early" in cell("void Promise.reject(new Error('early'))")["stderr"]
    cell("let go; void new Promise(r => go = r).then(() => setTimeout(() => { throw new Error('late') }))")
    result = cell("go(); await new Promise(r => setTimeout(r, 100))")
    assert result["error"] is None
    assert "late" in result["stderr"]


def test_settings_last_one_cell(cell):
    code = """console.log(process.env.V, process.argv.slice(2), process.cwd() == '/usr',
        require('fs').readFileSync(0, 'utf8')); console.error('e')"""
    result = cell(code, env={"V": "a b'c"}, argv=["x"], cwd="/usr", stdin="in", merge_output=True)
    assert (result["stdout"], result["stderr"]) == ("a b'c [ 'x' ] true in\ne\n", "")
    result = cell(code)
    assert (result["stdout"], result["stderr"]) == ("undefined [] false \n", "e\n")
    lines = """for await (const line of require('readline').createInterface({input: process.stdin}))
        console.log(line)"""
    assert [cell(lines, stdin=text)["stdout"] for text in ("a\nb", "", "c")] == ["a\nb\n", "", "c\n"]
    assert cell("require('child_process').execSync('cat', {stdio: 'inherit'})", stdin="z")["stdout"] == "z"
    cell("process.chdir('/usr')")
    assert cell("1")["cwd"] == "/usr"


def test_packages_installed_later_are_found(cell):
    cell("const fs = require('fs'); fs.mkdirSync('node_modules')")
    assert "Cannot find module 'late'" in cell("require('late')")["error"]["value"]
    assert "Cannot find package 'late'" in cell("import late from 'late'")["error"]["value"]
    cell("""fs.mkdirSync('node_modules/late')
            fs.writeFileSync('node_modules/late/package.json', '{"main": "m.js"}')
            fs.writeFileSync('node_modules/late/m.js', 'module.exports = 5')
            fs.writeFileSync('h.js', 'export const h = 1'); fs.writeFileSync('d.json', '2')""")
    result = cell(
        "import late from 'late'; import {h} from './h.js'; import d from './d.json';"
        " require('late') + late + h + d"
    )
    assert (result["error"], result["value"]) == (None, "13")


def test_typescript(box):
    cell = box.new_context("typescript")
    assert (
        cell("import {sep} from 'path'\ninterface P { x: number }\nenum E { A = 2 }\nconst p: P = {x: 1}")[
            "error"
        ]
        is None
    )
    assert cell("sep + (p.x + E.A)")["value"] == "'/3'"
    assert cell("'text'")["value"] == "'text'"
    assert cell("type T = 1")["error"] is None
    assert "<cell 5>:4" in cell("type A = 1\ntype B = 2\n\nthrow new Error('x')")["error"]["traceback"]
    result = cell("let x: = 1")
    assert (result["error"]["name"], result["stage"]) == ("CompileError", "compile")
    cell("require('fs').writeFileSync('h.ts', 'export type H = 1; export const h: number = 4')")
    assert cell("import {h, H} from './h'; h + require('./h').h")["value"] == "8"
