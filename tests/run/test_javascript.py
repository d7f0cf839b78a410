"""JavaScript and TypeScript scripts: they behave as under plain Node, and their errors reach the result."""

import pytest

from support.program import output_of

PACKAGE = {
    "node_modules/pkg/package.json": '{"main": "lib.js"}',
    "node_modules/pkg/lib.js": "exports.n = 2",
}
GLOBAL_PACKAGES = """
cd ~/.local/lib/node_modules
mkdir old new
echo 'exports.n = 3' > old/index.js
echo '{"type": "module", "exports": {"import": "./main.js"}}' > new/package.json
echo 'export const m = 4' > new/main.js
"""


def run(sandlot, code, language="javascript", **fields):
    (result,) = sandlot.batch([{"code": code, "language": language, **fields}])
    return result


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.js", "console.log(require.main === module, process.argv.slice(2), this, module.id)"),
        ("a.js", "\ufeffconsole.log(1)\r\n\r\nconsole.log(`a\r\nb`)"),
        ("a.js", "#!/usr/bin/env node\nsloppy = 010; console.log(sloppy); return"),
        ("a.js", "Promise.resolve().then(() => console.log(2)); process.nextTick(() => console.log(1))"),
        ("a.js", "process.on('exit', code => console.log(code)); process.exitCode = 7"),
        ("a.js", "process.on('uncaughtException', e => console.log(e.message)); throw new Error('handled')"),
        ("a.js", "console.log('before'); Promise.reject(new Error('x'))"),
        ("a.js", "if (process.send) console.log('child'); else require('child_process').fork(__filename)"),
        ("a.mjs", "import {sep} from 'path'; console.log(sep, this, await 1, process.argv.slice(2))"),
        ("a.mjs", "console.log(1); await new Promise(() => {})"),
    ],
)
def test_agrees_with_plain_node(sandlot, name, code):
    script = sandlot.file(name, code)
    plain = sandlot.outside("node", script, "x", "--y")
    result = sandlot.result("run", script, "--", "x", "--y")
    assert plain.stdout
    assert (result["stdout"], result["exit_code"]) == (plain.stdout, plain.returncode)
    assert (result["error"] is not None) == (plain.returncode == 1)


@pytest.mark.parametrize("language", ["javascript", "typescript"])
@pytest.mark.parametrize(
    "code",
    [
        "console.log(require('./helper.js').n + require('pkg').n)",
        "import helper from './helper.js'; import {n} from 'pkg'; console.log(helper.n + n)",
        "const {n} = require('pkg'); console.log(await require('./helper.js').n + n)",
        "Promise.all([import('./helper.js'), import('pkg')]).then(([a, b]) => console.log(a.n + b.n))",
        "import {n} from './modern.js'; console.log(n)",
        "\ufeff#!/usr/bin/env node\r\nimport fs from 'fs'\r\nconsole.log(await fs.constants.R_OK - 1)\r\n",
        "if (require.main === module) console.log(await 3)",
    ],
)
def test_modules_resolve_from_the_working_directory(sandlot, language, code):
    files = PACKAGE | {"helper.js": "exports.n = 1", "modern.js": "export const n = 3"}
    result = run(sandlot, code, language, files=files)
    assert (output_of(result), result["stderr"]) == ("3\n", "")


def test_global_packages_can_be_imported(sandlot):
    code = f"""
        require('child_process').execSync(`mkdir -p ~/.local/lib/node_modules{GLOBAL_PACKAGES}`)
        console.log(require('old').n, (await import('old')).n, (await import('new')).m)
    """
    assert output_of(run(sandlot, code)) == "3 3 4\n"


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_leaves_nothing_in_the_workspace(sandlot, language):
    code = "import fs from 'fs'; console.log(fs.readdirSync('.'))"
    assert output_of(sandlot.run(code, language=language)) == "[]\n"


@pytest.mark.parametrize(
    ("code", "name", "value"),
    [
        ("throw new RangeError('é \\ud800')", "RangeError", "é \ufffd"),
        ("class Mine extends Error {}; throw new Mine('m')", "Mine", "m"),
        ("throw 'text'", "Error", "text"),
        ("setTimeout(() => null.x)", "TypeError", "null"),
        ("Promise.reject(new TypeError('late'))", "TypeError", "late"),
        ("JSON.parse('{')", "SyntaxError", "JSON"),
        ("await 0; JSON.parse('{')", "SyntaxError", "JSON"),
        ("require('zz-absent')", "Error", "Cannot find module 'zz-absent'"),
        ("await import('zz-absent')", "Error", "Cannot find package 'zz-absent'"),
    ],
)
def test_uncaught_error_is_reported_and_code_runs_once(sandlot, code, name, value):
    result = sandlot.run(f"console.log('once'); {code}", language="javascript")
    assert (result["outcome"], result["exit_code"], result["stdout"]) == ("error", 1, "once\n")
    assert result["error"]["name"] == name
    assert value in result["error"]["value"]
    assert value in result["stderr"]


@pytest.mark.parametrize(
    ("language", "start", "name"),
    [
        ("javascript", "", "SyntaxError"),
        ("javascript", "import 'fs'", "SyntaxError"),
        ("typescript", "", "CompileError"),
    ],
)
def test_code_that_does_not_parse_never_starts(sandlot, language, start, name):
    result = sandlot.run(f"{start}\nconsole.log('ran')\nconst x = = 1", language=language)
    assert (result["exit_code"], result["stdout"], result["error"]["name"]) == (1, "", name)
    assert "const x = = 1" in result["stderr"]


@pytest.mark.parametrize("ending", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"])
def test_output_survives_a_sudden_end(sandlot, ending):
    result = sandlot.run(f"console.log('x'.repeat(3e6)); {ending}", language="javascript")
    assert result["stdout_bytes"] == 3_000_001


@pytest.mark.parametrize("start", ["", "import 'fs'"])
def test_typescript_traceback_names_its_own_lines(sandlot, start):
    code = f"{start}\ninterface A {{\n  a: number\n}}\nconst wrong: string = 1\nthrow new Error('here')"
    assert ".ts:6:" in sandlot.run(code, language="typescript")["error"]["traceback"]


@pytest.mark.parametrize(
    "code",
    [
        "import {twice, Size} from './lib'; const n: Size = 2; console.log(twice(n))",
        "import {twice} from './lib/index.js'; console.log(twice(await 2))",
        "import {twice} from './lib/index.ts'; console.log(twice(2))",
        "const {twice} = require('./lib'); console.log(twice(2 as number))",
    ],
)
def test_typescript_imports_typescript(sandlot, code):
    files = {
        "lib/index.ts": "import {By} from './by'; export type Size = 2; export const twice = n => n * By.Two",
        "lib/by.ts": "export enum By { Two = 2 }",
    }
    assert output_of(run(sandlot, code, "typescript", files=files)) == "4\n"


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_an_imported_commonjs_module_has_the_whole_of_require(sandlot, language):
    files = PACKAGE | {
        "old.js": "module.exports = require('pkg').n + require('./data').n + typeof require.cache",
        "data.json": '{"n": 1}',
        "typed.cts": "module.exports = require('./old.js') as string",
    }
    code = "import old from './old.js'; import typed from './typed.cts'; console.log(old, typed)"
    result = run(sandlot, code, language, files=files)
    assert (output_of(result), result["stderr"]) == ("3object 3object\n", "")
