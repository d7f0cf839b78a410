#include "engine/model/request.h"

#include <string.h>

#define AT(member) offsetof(struct run_request, member)

enum {
	CODE_TIMEOUT_MS = 60000,
	COMMAND_TIMEOUT_MS = 10000,
	CELL_TIMEOUT_MS = 600000,
	TASK_TIMEOUT_MS = 300000,
	DEFAULT_STEPS = 10,
	MAX_STEPS = 50,
	MAX_TASK_BYTES = 1 << 20,
	MAX_PATHS = 10000
};

static void input_file_free(void *pointer)
{
	struct input_file *file = pointer;
	g_free(file->path);
	g_bytes_unref(file->content);
	g_free(file);
}

static int read_files(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_object(value) || json_object_size(value) > MAX_PATHS)
		return fail(error, ERROR_INVALID,
			    "`%s` must be an object of at most %d paths and their contents", field->name,
			    MAX_PATHS);
	GPtrArray **files = target;
	if (!*files)
		*files = g_ptr_array_new_with_free_func(input_file_free);

	const char *path;
	json_t *content;
	json_object_foreach(value, path, content) {
		struct input_file *file = g_new0(struct input_file, 1);
		file->path = g_strdup(path);
		g_ptr_array_add(*files, file);
		g_autofree char *name = g_strdup_printf("%s.%.200s", field->name, path);
		if (read_content(&(struct field){ .name = name }, content, &file->content, error) < 0)
			return -1;
	}
	return 0;
}

static int read_filename(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (read_string(field, value, target, error) < 0)
		return -1;
	const char *name = *(char **)target;
	if (strchr(name, '/') || strlen(name) > NAME_MAX)
		return fail(error, ERROR_INVALID, "`%s` must be at most %d bytes, without a slash",
			    field->name, NAME_MAX);
	return 0;
}

const struct field run_request_fields[] = {
	{ "code", read_text, AT(code) },
	{ "command", read_text, AT(command) },
	{ "task", read_text, AT(task) },
	{ "language", read_language, AT(language) },
	{ "filename", read_filename, AT(script_name) },
	{ "argv", read_strings, AT(argv) },
	{ "env", read_variables, AT(env) },
	{ "cwd", read_string, AT(cwd) },
	{ "stdin", read_content, AT(input) },
	{ "timeout", read_seconds, AT(timeout_ms), 0, 31536000 },
	{ "files", read_files, AT(files) },
	{ "expect", read_strings, AT(expect) },
	{ "context", read_string, AT(context) },
	{ "shell", read_string, AT(shell) },
	{ "merge_output", read_boolean, AT(merge_output) },
	{ "all_files", read_boolean, AT(all_files) },
	{ "background", read_boolean, AT(background) },
	{ "stream", read_boolean, AT(stream) },
	{ "idempotent", read_boolean, AT(idempotent) },
	{ "install_missing", read_boolean, AT(install_missing) },
	{ "agent_fallback", read_boolean, AT(agent_fallback) },
	{ "max_steps", read_count, AT(max_steps), 1, MAX_STEPS },
	{ NULL },
};

void run_request_clear(struct run_request *request)
{
	g_bytes_unref(request->code);
	g_bytes_unref(request->command);
	g_bytes_unref(request->task);
	g_free(request->script_name);
	g_free(request->script_path);
	g_strfreev(request->argv);
	g_strfreev(request->env);
	g_free(request->cwd);
	g_bytes_unref(request->input);
	g_clear_pointer(&request->files, g_ptr_array_unref);
	g_strfreev(request->expect);
	g_free(request->context);
	g_free(request->shell);
	*request = (struct run_request)RUN_REQUEST_INIT;
}

static int check_task(const struct run_request *request, struct error *error)
{
	size_t size = g_bytes_get_size(request->task);
	/* `idempotent` and `agent_fallback` are refused because a second attempt would get a new deadline. */
	if (request->code || request->command || request->program || request->context || request->shell ||
	    request->input || request->idempotent || request->agent_fallback ||
	    (request->argv && request->argv[0]))
		return fail(error, ERROR_INVALID,
			    "`task` goes without `code`, `command`, `argv`, `stdin`, `context`, `shell`, "
			    "`idempotent` and `agent_fallback`");
	if (size == 0 || size > MAX_TASK_BYTES)
		return fail(error, ERROR_INVALID, "`task` must say what to do, in at most %d MiB",
			    MAX_TASK_BYTES >> 20);
	return 0;
}

int run_request_check(const struct run_request *request, struct error *error)
{
	if (request->task && check_task(request, error) < 0)
		return -1;
	int kinds = !!request->code + !!request->command + !!request->task + request->program;
	if (kinds != 1)
		return fail(error, ERROR_INVALID, "give either `code` or `command`%s",
			    kinds ? ", not both" : "");
	if (request->context && (request->shell || !request->code))
		return fail(error, ERROR_INVALID, "`context` goes with `code`, and without `shell`");
	if (request->shell && !request->command)
		return fail(error, ERROR_INVALID, "`shell` goes with `command`");
	if (request->background && request->stream)
		return fail(error, ERROR_INVALID, "give either `background` or `stream`, not both");
	if (request->expect && g_strv_length(request->expect) > MAX_PATHS)
		return fail(error, ERROR_INVALID, "`expect` may hold at most %d paths", MAX_PATHS);
	return 0;
}

int run_request_check_one_shot(const struct run_request *request, struct error *error)
{
	if (request->context || request->shell || request->background)
		return fail(error, ERROR_INVALID, "`%s` needs a sandbox that outlives the run",
			    request->background ? "background" : (request->shell ? "shell" : "context"));
	return run_request_check(request, error);
}

int64_t run_request_timeout_ms(const struct run_request *request)
{
	if (request->timeout_ms != TIMEOUT_DEFAULT)
		return request->timeout_ms;
	if (request->task)
		return TASK_TIMEOUT_MS;
	if (request->background || request->program)
		return 0;
	if (request->context)
		return CELL_TIMEOUT_MS;
	return request->code ? CODE_TIMEOUT_MS : COMMAND_TIMEOUT_MS;
}

unsigned run_request_max_steps(const struct run_request *request)
{
	return request->max_steps ?: DEFAULT_STEPS;
}
