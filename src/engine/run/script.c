#include "engine/run/script.h"

#include <string.h>

#include "base/layout.h"
#include "util/text.h"

GBytes *script_clean_text(GBytes *code)
{
	size_t size;
	const char *text = g_bytes_get_data(code, &size);
	text = text_skip_bom(text, &size);
	const char *line_end = size ? memchr(text, '\n', size) : NULL;
	bool crlf = line_end && line_end > text && line_end[-1] == '\r';

	bool only_cr = !line_end; /* as old Macs saved text */

	GString *clean = g_string_sized_new(size);
	for (size_t i = 0; i < size; i++)
		if (!crlf || text[i] != '\r' || (i + 1 < size && text[i + 1] != '\n'))
			g_string_append_c(clean, only_cr && text[i] == '\r' ? '\n' : text[i]);
	return g_string_free_to_bytes(clean);
}

/* The drivers go by the extension, so it must be one of the language's, as they spell it. */
static bool is_named_for(const char *name, const struct language *language)
{
	for (const char *const *extension = language->extensions; name && *extension; extension++)
		if (g_str_has_suffix(name, *extension))
			return true;
	return false;
}

GBytes *script_text(GBytes *code, const struct language *language)
{
	return language->needs_clean_text ? script_clean_text(code) : g_bytes_ref(code);
}

bool script_runs_in_place(const struct run_request *request, const struct language *language, GBytes *text)
{
	return is_named_for(request->script_path, language) && g_bytes_equal(text, request->code);
}

char *script_name(const struct run_request *request, const struct language *language)
{
	return is_named_for(request->script_name, language)
		       ? g_strdup(request->script_name)
		       : g_strconcat("main", language->extensions[0], NULL);
}

/*
 * Bash reads a command with `$(<FILE)`, which drops the last newlines. A backslash before them would then be
 * an argument instead of a line continuation, so a space is put after them. Takes over @text.
 */
static GBytes *keep_last_continuation(GBytes *text)
{
	size_t size;
	const char *bytes = g_bytes_get_data(text, &size);
	size_t end = size;
	while (end > 0 && bytes[end - 1] == '\n')
		end--;
	if (end == 0 || end == size || bytes[end - 1] != '\\')
		return text;
	return g_byte_array_free_to_bytes(
		g_byte_array_append(g_bytes_unref_to_array(text), (const guint8 *)" ", 1));
}

/* Returns the script's path in the sandbox. */
static char *place_script(struct script *script, const struct run_request *request,
			  const struct language *language)
{
	script->text = script_text(request->code ?: request->command, language);
	if (language == &shell_text)
		script->text = keep_last_continuation(script->text);
	if (request->code && script_runs_in_place(request, language, script->text))
		return g_strdup(request->script_path);

	struct job *job = &script->launch.job;
	script->name = script_name(request, language);
	job->script_name = script->name;
	job->script = g_bytes_get_data(script->text, &job->script_size);
	return g_strdup_printf(SANDBOX_CODE "/%u/%s", job->tag, script->name);
}

static char *report_path(uint32_t tag)
{
	return g_strdup_printf(SANDBOX_CODE "/%u/" SANDBOX_REPORT_NAME, tag);
}

#define COMMAND_START "(?:^|[;&|({]|\\b(?:then|else|do) )[ \\t]{0,32}"
#define SET_VERBOSE "set(?: -\\w+(?: \\w+)?){0,8} -(?:\\w*v|\\w*o verbose)"
#define LIST_TRAPS "trap ?(?:-p|[;|)>]|$)"
#define ECHOES_OR_LISTS "(?m)BASH_XTRACEFD|" COMMAND_START "(?:" SET_VERBOSE "|" LIST_TRAPS ")"
#define TRAP_COMMAND "(?m)" COMMAND_START "trap "
#define DEBUG_OR_RETURN "(?m) (?:DEBUG|RETURN)(?:[\\s;)]|$)"

/*
 * Whether the commands that runtime/pipeline.sh adds after @text would show in its output or change its
 * result: it ends in a backslash, echoes its input, traces to a descriptor of its own, lists its traps, or
 * has a trap on DEBUG or RETURN.
 */
static bool would_notice_epilogue(const char *text, size_t size)
{
	static GRegex *echoes_or_lists, *trap_command, *debug_or_return;
	return text[size - 1] == '\\' || text_matches(text, size, ECHOES_OR_LISTS, &echoes_or_lists) ||
	       (text_matches(text, size, TRAP_COMMAND, &trap_command) &&
		text_matches(text, size, DEBUG_OR_RETURN, &debug_or_return));
}

/* Has bash read runtime/pipeline.sh first. Text with no pipe in it is spared the cost. */
static void add_pipeline_epilogue(struct script *script)
{
	struct job *job = &script->launch.job;
	size_t size;
	const char *text = g_bytes_get_data(script->text, &size);
	if (size == 0 || !memchr(text, '|', size) || would_notice_epilogue(text, size))
		return;
	g_autofree char *report = report_path(job->tag);
	job->env = g_environ_setenv(job->env, "SANDLOT_REPORT", report, TRUE);
	job->env = g_environ_setenv(job->env, "SANDLOT_BASH_ENV",
				    g_environ_getenv(job->env, "BASH_ENV") ?: "", TRUE);
	job->env = g_environ_setenv(job->env, "BASH_ENV", SANDBOX_RUNTIME "/pipeline.sh", TRUE);
}

static char **command_line(const struct box_view *view, const char *const *words, uint32_t tag,
			   const char *script_path, char **arguments)
{
	g_autofree char *report = report_path(tag);
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	for (const char *const *word = words; *word; word++) {
		if (g_str_equal(*word, WORD_PYTHON))
			g_strv_builder_add(line, box_python(view));
		else if (g_str_equal(*word, WORD_REPORT))
			g_strv_builder_add(line, report);
		else
			g_strv_builder_add(line, g_str_equal(*word, WORD_SCRIPT) ? script_path : *word);
	}
	if (arguments)
		g_strv_builder_addv(line, (const char **)arguments);
	return g_strv_builder_end(line);
}

int script_prepare(struct script *script, const struct box_view *view, const struct run_request *request,
		   const char *cwd, struct error *error)
{
	struct launch *launch = &script->launch;
	launch->timeout_ms = run_request_timeout_ms(request);
	launch->job = (struct job){ .tag = box_new_tag(view->box),
				    .env = box_environment(view, request->env),
				    .cwd = cwd,
				    .script_name = "" };
	if (request->program) {
		launch->job.argv = g_strdupv(request->argv);
		return 0;
	}

	const struct language *language = request->language ? request->language : view->spec->language;
	if (request->command)
		language =
			view->box->image && !box_has_program(view, "bash") ? &plain_shell_text : &shell_text;
	if (launch_check_language(view, language, error) < 0)
		return -1;
	g_autofree char *path = place_script(script, request, language);
	if (language == &shell_text || language == LANGUAGE_BASH)
		add_pipeline_epilogue(script);
	bool without_driver = request->without_driver && language->plain_command[0];
	script->driver = language->plain_command[0] && !without_driver ? language : NULL;
	launch->job.argv = command_line(view, without_driver ? language->plain_command : language->command,
					launch->job.tag, path, request->argv);
	launch->may_start_warm = language->starts_warm && !without_driver;
	launch->flavour = language->starts_warm ? launch_flavour(view, request->code) : WARM_BARE;
	return 0;
}

void script_clear(struct script *script)
{
	g_strfreev(script->launch.job.argv);
	g_strfreev(script->launch.job.env);
	g_free(script->name);
	g_bytes_unref(script->text);
}
