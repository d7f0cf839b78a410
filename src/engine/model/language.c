#include "engine/model/language.h"

#include <glib.h>
#include <string.h>

#include "base/layout.h"

#define NODE_SCRIPT "node", SANDBOX_RUNTIME "/node/script.js", WORD_REPORT, WORD_SCRIPT
#define NODE_CONTEXT "node", SANDBOX_RUNTIME "/node/context.js"
#define IN_SHELL(text) "bash", "-c", text, "bash"
#define COMPILE(compiler) "bash", SANDBOX_RUNTIME "/compile.sh", compiler, WORD_REPORT, WORD_SCRIPT

/*
 * Flask and similar libraries find their folder from the module's name. dotenv and uvicorn look for the
 * script's file by themselves.
 */
#define PYTHON_SELF_REFERENCE                                                                                \
	"__file__|argv\\[0\\]|(?<!getLogger\\()(?<![.\\w])__name__\\s*[,)]|_dotenv|['\"]main:"
#define NODE_SELF_REFERENCE "__dirname|__filename|import\\.meta|argv\\[1\\]|(main|module)\\.(filename|path)"
/* A bare $0 is more often awk's. */
#define BASH_SELF_REFERENCE "BASH_SOURCE|\\$\\{0|\"\\$0\"|(dirname|realpath|readlink)[-\\w ]* \\$0"

const struct language languages[] = {
	{
		.name = "python",
		.aliases = { "py", "python3" },
		.extensions = { ".py" },
		.command = { WORD_PYTHON, SANDBOX_RUNTIME "/python/main.py", "script", WORD_REPORT,
			     WORD_SCRIPT },
		.plain_command = { IN_SHELL("exec \"$@\""), WORD_PYTHON, WORD_SCRIPT },
		.context_command = { WORD_PYTHON, SANDBOX_RUNTIME "/python/main.py", "context" },
		.needs = { { WORD_PYTHON, "python3" } },
		.self_reference = PYTHON_SELF_REFERENCE,
		.test_program = "print(6 * 7)",
		.starts_warm = true,
		.has_standby = true,
	},
	{
		.name = "javascript",
		.aliases = { "js", "node" },
		.extensions = { ".js", ".mjs", ".cjs" },
		.command = { NODE_SCRIPT },
		.plain_command = { IN_SHELL("exec node \"$@\""), WORD_SCRIPT },
		.context_command = { NODE_CONTEXT },
		.needs = { { "node", "nodejs" } },
		.self_reference = NODE_SELF_REFERENCE,
		.test_program = "console.log(6 * 7)",
	},
	{
		.name = "typescript",
		.aliases = { "ts" },
		.extensions = { ".ts", ".mts", ".cts" },
		.command = { NODE_SCRIPT },
		.plain_command = { IN_SHELL(
					   "esbuild --bundle --packages=external --platform=node "
					   "--log-level=error \"$2\" >\"$1.cjs\" && "
					   "NODE_PATH=$PWD/node_modules:$NODE_PATH exec node \"$1.cjs\" \"${@:3}\""),
				   WORD_REPORT, WORD_SCRIPT },
		.context_command = { NODE_CONTEXT, "typescript" },
		.needs = { { "node", "nodejs" }, { "esbuild", "esbuild" } },
		.self_reference = NODE_SELF_REFERENCE,
		.test_program = "const n: number = 6 * 7; console.log(n)",
	},
	{
		.name = "bash",
		.aliases = { "sh", "shell" },
		.extensions = { ".sh", ".bash" },
		.command = { "bash", WORD_SCRIPT },
		.context_command = { "bash", SANDBOX_RUNTIME "/shell.sh" },
		.needs = { { "bash", "bash" } },
		.self_reference = BASH_SELF_REFERENCE,
		.test_program = "echo $((6 * 7))",
		.needs_clean_text = true,
	},
	{
		.name = "c",
		.extensions = { ".c" },
		.command = { COMPILE("gcc") },
		.needs = { { "gcc", "gcc" } },
		.self_reference = "__FILE__",
		.test_program = "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 6 * 7); }",
	},
	{
		.name = "cpp",
		.aliases = { "c++", "cxx" },
		.extensions = { ".cpp", ".cc", ".cxx" },
		.command = { COMPILE("g++") },
		.needs = { { "g++", "g++" } },
		.self_reference = "__FILE__",
		.test_program = "#include <cstdio>\nint main() { std::printf(\"%d\\n\", 6 * 7); }",
	},
};

const unsigned language_count = G_N_ELEMENTS(languages);
G_STATIC_ASSERT(G_N_ELEMENTS(languages) <= LANGUAGE_MAX_COUNT);

/*
 * The text comes from a file, because an argument has a size limit, and `pkill -f` would find its own pattern
 * in the shell's command line. runtime/pipeline.sh sets the epilogue.
 */
const struct language shell_text = {
	.name = "bash",
	.extensions = { ".sh" },
	.command = { "bash", "-c", "eval \"shift; $(<\"$1\")${__epilogue-}\"", "bash", WORD_SCRIPT },
	.needs = { { "bash", "bash" } },
};

const struct language plain_shell_text = {
	.name = "a shell command",
	.extensions = { ".sh" },
	.command = { "sh", WORD_SCRIPT },
	.needs = { { "sh", "dash" } },
};

static bool is_among(const char *word, const char *const *words)
{
	for (; *words; words++)
		if (g_ascii_strcasecmp(word, *words) == 0)
			return true;
	return false;
}

const struct language *language_named(const char *name, struct error *error)
{
	g_autoptr(GString) names = g_string_new(NULL);
	for (unsigned i = 0; i < language_count; i++) {
		if (g_ascii_strcasecmp(name, languages[i].name) == 0 || is_among(name, languages[i].aliases))
			return &languages[i];
		g_string_append_printf(names, "%s%s", i ? ", " : "", languages[i].name);
	}
	error_set(error, ERROR_INVALID, "unknown language \"%.64s\"; choose one of %s", name, names->str);
	return NULL;
}

const struct language *language_of_file(const char *path)
{
	const char *extension = strrchr(path, '.');
	for (unsigned i = 0; extension && i < language_count; i++)
		if (is_among(extension, languages[i].extensions))
			return &languages[i];
	return NULL;
}

int read_language(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!is_short_string(value))
		return fail(error, ERROR_INVALID, "`%s` must be a string", field->name);
	const struct language *language = language_named(json_string_value(value), error);
	if (!language)
		return fail_context(error, "`%s`", field->name);
	*(const struct language **)target = language;
	return 0;
}
