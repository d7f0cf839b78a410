#include "engine/interpreter/cell_encoding.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "engine/model/spec.h"
#include "engine/run/script.h"

/* The last real-time signal, which scripts leave alone. runtime/shell.sh traps it. */
enum {
	SHELL_INTERRUPT = 64
};

static int check_json(const struct run_request *request, struct error *error)
{
	size_t size;
	const char *code = g_bytes_get_data(request->code, &size);
	return text_is_valid(code, size) ? 0 : fail(error, ERROR_INVALID, "a cell's `code` must be UTF-8");
}

static GString *encode_json(const struct cell_params *params)
{
	const struct run_request *request = params->request;
	json_t *env = request->env ? environment_to_json(request->env) : NULL;
	json_t *argv = request->argv ? json_array() : NULL;
	for (char **argument = request->argv; argument && *argument; argument++)
		json_array_append_new(argv, text_or_null(*argument));

	size_t size;
	const char *code = g_bytes_get_data(request->code, &size);
	code = text_skip_bom(code, &size);
	/* clang-format off */
	g_autoptr(json_t) object = json_pack("{sI si so sO* so* so* so* ss* sb}",
		"cell", (json_int_t)params->number,
		"pid", params->pid,
		"code", text_to_json(size ? code : "", size),
		"env_changes", params->env_changes,
		"env", env,
		"argv", argv,
		"cwd", params->cwd ? text_or_null(params->cwd) : NULL,
		"stdin_path", params->stdin_path,
		"merge_output", request->merge_output);
	/* clang-format on */
	return json_to_line(object);
}

static int check_shell(const struct run_request *request, struct error *error)
{
	size_t size;
	const char *text = g_bytes_get_data(request->command ? request->command : request->code, &size);
	if (size > 0 && memchr(text, '\0', size))
		return fail(error, ERROR_INVALID, "shell text cannot hold a NUL character");
	for (char **variable = request->env; variable && *variable; variable++) {
		size_t length = strspn(*variable, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
		if ((*variable)[length] != '=' || g_ascii_isdigit(**variable))
			return fail(error, ERROR_INVALID,
				    "`env`: a shell cannot have a variable named \"%.*s\"",
				    (int)MIN(strcspn(*variable, "="), 64), *variable);
	}
	return 0;
}

/* As one line of ASCII, which reads the same in whatever locale the shell has been given. */
static void append_escaped(GString *line, const char *text, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = (unsigned char)text[i];
		const char escape[] = { '\\', 'x', digits[byte >> 4], digits[byte & 15] };
		if (g_ascii_isprint(byte) && !strchr("\\'!", byte))
			g_string_append_c(line, (char)byte);
		else
			g_string_append_len(line, escape, sizeof(escape));
	}
}

static void append_word(GString *line, const char *word)
{
	g_string_append(line, " $'");
	append_escaped(line, word, word ? strlen(word) : 0);
	g_string_append_c(line, '\'');
}

static void append_words(GString *line, char **words)
{
	for (; words && *words; words++)
		append_word(line, *words);
}

/* NAME=VALUE sets, and NAME alone removes. */
static void append_env_changes(GString *line, json_t *changes)
{
	const char *name;
	json_t *value;
	g_string_append(line, "; \\__sandlot_change");
	json_object_foreach(changes, name, value) {
		g_autofree char *word = g_strjoin("=", name, json_string_value(value), NULL);
		append_word(line, word);
	}
}

static GString *encode_shell(const struct cell_params *params)
{
	const struct run_request *request = params->request;
	/*
	 * The text is decoded by bash's ${…@E}, because bash takes quadratic time over a $'…' that has many
	 * quotes in it.
	 */
	GString *line = g_string_new("__sandlot_text='");
	g_autoptr(GBytes) text =
		request->command ? g_bytes_ref(request->command) : script_clean_text(request->code);
	append_escaped(line, g_bytes_get_data(text, NULL), g_bytes_get_size(text));

	g_string_append_c(line, '\'');
	if (params->env_changes)
		append_env_changes(line, params->env_changes);
	g_string_append(line, "; \\__sandlot_begin");
	append_word(line, params->cwd);
	append_word(line, params->stdin_path);
	append_words(line, request->env);

	/* Not in a function, where `declare` would make local variables. */
	g_string_append(line, " && ((1)); \\builtin source /dev/fd/57");
	append_words(line, request->argv);
	g_string_append(line, " 57<<<\"${__sandlot_text@E}\" 56<");
	append_word(line, params->stdin_path ? params->stdin_path : "/dev/null");
	/*
	 * When bash redirects from a high descriptor, it saves the replaced one higher still, out of a
	 * script's way.
	 */
	g_string_append_printf(line, " <&56 >&58 2>&%d", request->merge_output ? 58 : 59);

	/* Sent twice, because an interrupt makes the shell abandon one line, which may be the first copy. */
	for (int copy = 0; copy < 2; copy++)
		g_string_append_printf(line, "\n\\__sandlot_end %" PRId64, params->number);
	return g_string_append_c(line, '\n');
}

const struct cell_encoding *cell_encoding_of(const struct language *language)
{
	static const struct cell_encoding python = { check_json, encode_json, SIGINT };
	static const struct cell_encoding node = { check_json, encode_json, SIGINT, true };
	static const struct cell_encoding shell = { check_shell, encode_shell, SHELL_INTERRUPT, true };
	if (language == LANGUAGE_BASH)
		return &shell;
	return language == LANGUAGE_PYTHON ? &python : &node;
}
