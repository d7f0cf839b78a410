/*
 * The run is an attached background process: one request starts it and carries its output, and the run ends
 * if that request does. Input and run control have a thread each, so that a program which reads no input
 * still gets Ctrl-C.
 */
#include "cli/client/attach.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "util/thread.h"

enum {
	INPUT_PIECE_BYTES = 1 << 20
};

struct attachment {
	const struct rest_client *client;
	const struct run_io *io;
	char *process;
	int stop_fd;
	GThread *input_thread, *control_thread;
	json_t *result;
	bool input_failed;
	struct error input_error;
};

static int post_to_process(const struct attachment *run, const char *action, const void *body, size_t size,
			   struct error *error)
{
	g_autofree char *path = escaped_path("/processes/", run->process, action);
	struct http_request request = { "POST", path, .body = body, .body_size = (int64_t)size,
					.cancel_fd = run->stop_fd };
	return discard_reply(rest_client_send(run->client, request, NULL, error));
}

/* As read(), but returns -1 once the run is over. A read error counts as the end of the input. */
static ssize_t read_while_running(const struct attachment *run, int fd, void *buffer, size_t capacity)
{
	for (;;) {
		struct pollfd waits[] = { { run->stop_fd, POLLIN }, { fd, POLLIN } };
		if (poll(waits, LENGTH(waits), -1) < 0)
			continue;
		if (waits[0].revents)
			return -1;
		ssize_t size = read(fd, buffer, capacity);
		if (size >= 0 || (errno != EAGAIN && errno != EINTR))
			return MAX(size, 0);
	}
}

static void *forward_input(void *user)
{
	struct attachment *run = user;
	struct error *error = &run->input_error;
	g_autofree char *piece = g_malloc(INPUT_PIECE_BYTES);
	for (ssize_t size = 1; size > 0;) {
		size = read_while_running(run, run->io->input_fd, piece, INPUT_PIECE_BYTES);
		if (size < 0 || post_to_process(run, size ? "/input" : "/input?close=true", piece,
						(size_t)size, error) == 0)
			continue;
		/*
		 * A program may end before its input does, which is no failure. After any other error the
		 * program would wait for the rest for ever, so the run is stopped.
		 */
		run->input_failed = error->kind != ERROR_CONFLICT && error->kind != ERROR_NOT_FOUND &&
				    error->kind != ERROR_CANCELLED;
		if (run->input_failed)
			eventfd_write(run->stop_fd, 1);
		break;
	}
	return NULL;
}

static void *forward_run_control(void *user)
{
	const struct attachment *run = user;
	struct run_control control;
	while (read_while_running(run, run->io->run_control_fd, &control, sizeof(control)) ==
	       sizeof(control)) {
		bool resizes = control.kind == RUN_CONTROL_RESIZE;
		g_autoptr(json_t) body =
			resizes ? json_pack("{si si}", "rows", control.size.ws_row, "columns",
					    control.size.ws_col)
				: json_pack("{si sb}", "signal", control.signal, "cancel", true);
		g_autoptr(GString) text = json_to_line(body);
		/* If a signal is lost, console.c's forced exit ends this process, and with it the run. */
		post_to_process(run, resizes ? "/resize" : "/signal", text->str, text->len,
				&(struct error){ 0 });
	}
	return NULL;
}

static int handle_event(void *context, const char *name, const char *data, struct error *error)
{
	struct attachment *run = context;
	g_autoptr(json_t) event = json_loads(data, JSON_ALLOW_NUL, NULL);
	bool is_stderr = g_str_equal(name, "stderr");
	if (g_str_equal(name, "start") && !run->process) {
		run->process = g_strdup(member_text(event, "id"));
		run->input_thread = thread_start("input", forward_input, run, error);
		run->control_thread = run->input_thread
					      ? thread_start("run-control", forward_run_control, run, error)
					      : NULL;
		if (!run->control_thread)
			return -1;
	} else if (g_str_equal(name, "result") && !run->result) {
		run->result = g_steal_pointer(&event);
	} else if ((is_stderr || g_str_equal(name, "stdout")) && run->io->on_output) {
		g_autoptr(GString) bytes = member_bytes(event, "text", "base64");
		if (run->io->on_output(run->io->user, is_stderr ? STREAM_STDERR : STREAM_STDOUT, bytes->str,
				       bytes->len) < 0)
			return fail(error, ERROR_CANCELLED, "the output could not be written");
	}
	return 0;
}

/* Each of these returns NULL if some text is not UTF-8. */
static json_t *source_to_json(GBytes *source)
{
	if (!source)
		return json_null();
	return json_stringn(g_bytes_get_data(source, NULL) ?: "", g_bytes_get_size(source));
}

static json_t *strings_to_json(char **strings)
{
	g_autoptr(json_t) list = json_array();
	for (; strings && *strings; strings++)
		if (json_array_append_new(list, json_string(*strings)) < 0)
			return NULL;
	return g_steal_pointer(&list);
}

static json_t *variables_to_json(char **variables)
{
	g_autoptr(json_t) object = json_object();
	for (; variables && *variables; variables++) {
		size_t length = strcspn(*variables, "=");
		if (json_object_setn_new(object, *variables, length, json_string(*variables + length + 1)) <
		    0)
			return NULL;
	}
	return g_steal_pointer(&object);
}

static json_t *request_to_json(const struct run_request *request, const struct run_io *io)
{
	const struct winsize *size = &io->terminal_size;
	/* clang-format off */
	return json_pack("{so so so ss? ss? so so so ss? sf sb sb sb sb si sb so? so? sb sb}",
		"code", source_to_json(request->code),
		"command", source_to_json(request->command),
		"task", source_to_json(request->task),
		"language", request->language ? request->language->name : NULL,
		"filename", request->script_name,
		"argv", strings_to_json(request->argv),
		"env", variables_to_json(request->env),
		"expect", strings_to_json(request->expect),
		"cwd", request->cwd,
		"timeout", (double)run_request_timeout_ms(request) / 1000,
		"merge_output", request->merge_output,
		"all_files", request->all_files,
		"install_missing", request->install_missing,
		"agent_fallback", request->agent_fallback,
		"max_steps", (int)run_request_max_steps(request),
		"terminal", io->on_terminal,
		"rows", size->ws_row ? json_integer(size->ws_row) : NULL,
		"columns", size->ws_col ? json_integer(size->ws_col) : NULL,
		"keep_stdin", true,
		"stream", true);
	/* clang-format on */
}

json_t *attach_run(const struct rest_client *client, const struct run_request *request,
		   const struct run_io *io, struct error *error)
{
	g_autoptr(json_t) body = request_to_json(request, io);
	cleanup_fd int stop_fd = eventfd(0, EFD_CLOEXEC);
	if (!body)
		error_set(
			error, ERROR_INVALID,
			"with --sandbox, code, arguments and variables must be UTF-8; `sandlot cp` takes any file");
	else if (stop_fd < 0)
		error_set_errno(error, "make an event descriptor");
	if (!body || stop_fd < 0)
		return NULL;

	struct attachment run = { client, io, .stop_fd = stop_fd };
	g_autoptr(GString) text = json_to_line(body);
	struct http_request start = {
		"POST",          "/processes",        .body = text->str, .body_size = (int64_t)text->len,
		.context = &run, .cancel_fd = stop_fd
	};
	int status = discard_reply(rest_client_send(client, start, handle_event, error));
	eventfd_write(stop_fd, 1);
	g_clear_pointer(&run.input_thread, g_thread_join);
	g_clear_pointer(&run.control_thread, g_thread_join);
	g_free(run.process);

	if (!run.result && run.input_failed) {
		*error = run.input_error;
		error_add_context(error, "send stdin");
	} else if (!run.result && status == 0) {
		error_set(error, ERROR_UNAVAILABLE, "the server left before the run ended");
	}
	return run.result;
}
