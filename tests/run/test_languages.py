"""Each language runs, takes arguments and input, and tells a compile error from a run-time error."""

from typing import NamedTuple

import pytest

from support.program import output_of


class Language(NamedTuple):
    extension: str
    greets: str
    does_not_compile: str
    fails: str


NODE_GREETS = 'console.log(process.argv[2], require("fs").readFileSync(0, "utf8").trim());\n'
LANGUAGES = {
    "python": Language(
        "py",
        "import sys\nprint(sys.argv[1], input())\n",
        "print('ran')\ndef (",
        "print('ran')\n1 / 0",
    ),
    "javascript": Language(
        "js",
        NODE_GREETS,
        "console.log('ran');\nfunction (",
        "console.log('ran');\nnull.x",
    ),
    "typescript": Language(
        "ts",
        "interface Unused { size: number }\n" + NODE_GREETS,
        "console.log('ran');\nlet x: = 1",
        "console.log('ran');\n(null as any).x",
    ),
    "bash": Language(
        "sh",
        'read -r name\nif [[ $name ]]; then\n echo "$1 $name"\nfi\n',
        "if then fi (",
        "echo ran\nexit 2",
    ),
    "c": Language(
        "c",
        "#include <stdio.h>\nint main(int argc, char **argv) {\n"
        ' char name[9]; if (scanf("%8s", name) == 1) printf("%s %s\\n", argv[1], name);\n}\n',
        "int main(void) { return undeclared; }",
        '#include <stdio.h>\nint main(void) { puts("ran"); return 1; }',
    ),
    "cpp": Language(
        "cpp",
        "#include <iostream>\nint main(int, char **argv) {\n"
        " std::string name; std::cin >> name; std::cout << argv[1] << ' ' << name << '\\n';\n}\n",
        "int main() { return undeclared; }",
        '#include <cstdio>\nint main() { std::puts("ran"); return 1; }',
    ),
}
each_language = pytest.mark.parametrize("name", LANGUAGES)


@each_language
def test_extension_chooses_the_language(any_user, name):
    script = any_user.file(f"greet.{LANGUAGES[name].extension}", LANGUAGES[name].greets)
    result = any_user.result("run", script, "--", "hello", input="world\n")
    assert (output_of(result), result["stderr"]) == ("hello world\n", "")
    assert result["files"] == []


@each_language
def test_script_saved_on_windows(sandlot, name):
    text = "\ufeff" + ("\n" + LANGUAGES[name].greets).rstrip().replace("\n", "\r\n")
    script = sandlot.file(f"GREET.{LANGUAGES[name].extension.upper()}", text)
    assert output_of(sandlot.result("run", script, "--", "hello", input="world\n")) == "hello world\n"


# Bash runs a script as it parses it, so it has no such stage.
@pytest.mark.parametrize("name", [name for name in LANGUAGES if name != "bash"])
def test_compile_error(sandlot, name):
    result = sandlot.run(LANGUAGES[name].does_not_compile, language=name)
    assert (result["outcome"], result["stage"], result["stdout"]) == ("error", "compile", "")
    assert result["error"]["name"] in ("CompileError", "SyntaxError")
    assert result["exit_code"] != 0
    assert result["stderr"]


@each_language
def test_run_time_error(sandlot, name):
    result = sandlot.run(LANGUAGES[name].fails, language=name)
    assert (result["outcome"], result["stage"], result["stdout"]) == ("error", "run", "ran\n")


def test_flag_beats_extension(sandlot):
    script = sandlot.file("really-bash.py", "echo $((6 * 7))")
    assert output_of(sandlot.result("run", "--language", "bash", script)) == "42\n"


def test_no_extension_means_python(sandlot):
    assert output_of(sandlot.result("run", sandlot.file("script", "print(6 * 7)"))) == "42\n"


def test_syntax_error_raised_while_running_is_a_run_time_error(sandlot):
    result = sandlot.run("eval('(')")
    assert (result["stage"], result["error"]["name"]) == ("run", "SyntaxError")


def test_c_links_the_maths_and_thread_libraries(sandlot):
    code = """
        #include <math.h>
        #include <pthread.h>
        #include <stdio.h>
        volatile double x = 27;
        void *work(void *unused) { printf("%.0f\\n", cbrt(x)); return unused; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); return pthread_join(t, 0); }
    """
    assert output_of(sandlot.run(code, language="c")) == "3\n"


def test_crash_in_c_is_a_signal(sandlot):
    result = sandlot.run("int main(void) { return *(volatile int *)8; }", language="c")
    assert (result["outcome"], result["signal"], result["stage"]) == ("signal", 11, "run")
    assert result["files"] == []


@pytest.mark.parametrize(
    ("name", "tool", "package"),
    [("javascript", "node", "nodejs"), ("typescript", "esbuild", "esbuild"), ("cpp", "g++", "g++")],
)
def test_missing_language_names_its_package(sandlot, name, tool, package):
    done = sandlot.cli_without(tool, "run", "--language", name, "-c", LANGUAGES[name].fails)
    assert (done.returncode, done.stdout) == (125, "")
    assert f"install {package}" in done.stderr
