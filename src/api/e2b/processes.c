/*
 * Finding a process, and sending it input and signals. The door sees only the processes that it started,
 * whose note has a `config`.
 */
#include <signal.h>
#include <string.h>

#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"
#include "base/clock.h"

enum {
	KILL_TIMEOUT_MS = 5000
};

static const json_t *config_of(const struct background *process)
{
	return json_object_get(background_note(process), "config");
}

static bool is_selected(struct background *process, const json_t *selector)
{
	const json_t *tag = json_object_get(selector, "tag");
	if (tag)
		return json_equal(tag, json_object_get(background_note(process), "tag"));
	return background_pid(process) == json_integer_value(json_object_get(selector, "pid"));
}

static GPtrArray *list_processes(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return e2b_use_sandbox(call, &use, error) < 0 ? NULL : background_list(&use);
}

struct background *e2b_find_process(struct http_call *call, const json_t *message, struct error *error)
{
	g_autoptr(GPtrArray) all = list_processes(call, error);
	if (!all)
		return NULL;
	for (unsigned i = all->len; i-- > 0;)
		if (config_of(all->pdata[i]) &&
		    is_selected(all->pdata[i], json_object_get(message, "process")))
			return background_ref(all->pdata[i]);
	error_set(error, ERROR_NOT_FOUND, "no command or terminal has that pid or tag");
	return NULL;
}

/* To E2B a process that has ended is not found. */
static int map_ended_to_not_found(struct background *process, int status, struct error *error)
{
	if (status < 0 && background_result(process))
		return fail(error, ERROR_NOT_FOUND, "process %d has ended", background_pid(process));
	return status;
}

int e2b_list_processes(struct http_call *call, struct error *error)
{
	g_autoptr(GPtrArray) all = list_processes(call, error);
	if (!all)
		return -1;
	json_t *items = json_array();
	for (unsigned i = 0; i < all->len; i++) {
		struct background *process = all->pdata[i];
		if (!config_of(process) || !background_pid(process) || background_result(process))
			continue;
		json_t *item = json_deep_copy(background_note(process));
		json_object_del(item, "terminal");
		json_object_set_new(item, "pid", json_integer(background_pid(process)));
		json_array_append_new(items, item);
	}
	return http_reply_json(call, 200, json_pack("{so}", "processes", items), error);
}

typedef int process_action(struct background *process, const json_t *message, struct error *error);

static int apply_to_process(struct http_call *call, process_action *action, struct error *error)
{
	g_autoptr(json_t) message = http_body_json(call, REQUEST_MAX_BYTES, error);
	g_autoptr(background_t) process = message ? e2b_find_process(call, message, error) : NULL;
	if (!process || map_ended_to_not_found(process, action(process, message, error), error) < 0)
		return -1;
	return rpc_reply_empty(call, error);
}

static int send_input(struct background *process, const json_t *message, struct error *error)
{
	const json_t *input = json_object_get(message, "input");
	const char *encoded =
		json_string_value(json_object_get(input, "stdin") ?: json_object_get(input, "pty"));
	if (!encoded || encoded[strspn(encoded, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/=")] ||
	    strlen(encoded) % 4)
		return fail(error, ERROR_INVALID, "`input` must have `stdin` or `pty`, in base64");
	gsize size = 0;
	g_autofree guchar *bytes = g_base64_decode(encoded, &size);
	return background_write(process, bytes, size, error);
}

int e2b_send_input(struct http_call *call, struct error *error)
{
	return apply_to_process(call, send_input, error);
}

static int handle_input_message(struct http_call *call, struct background **process, const json_t *message,
				struct error *error)
{
	const json_t *start = json_object_get(message, "start");
	const json_t *data = json_object_get(message, "data");
	if (start) {
		background_unref(*process);
		*process = e2b_find_process(call, start, error);
		return *process ? 0 : -1;
	}
	if (data && !*process)
		return fail(error, ERROR_INVALID, "the first message must be `start`");
	return data ? map_ended_to_not_found(*process, send_input(*process, data, error), error) : 0;
}

int e2b_stream_input(struct http_call *call, struct error *error)
{
	g_autoptr(GString) pending = g_string_new(NULL);
	g_autoptr(background_t) process = NULL;
	http_set_stall_timeout(call, 0);
	http_forgo_grace(call);
	for (;;) {
		g_autoptr(json_t) message = NULL;
		int received = rpc_receive(call, pending, &message, error);
		if (received == 0)
			return rpc_begin(call, json_object(), error) < 0 ? -1 : rpc_end(call, 0, error);
		if (received < 0 || handle_input_message(call, &process, message, error) < 0)
			return -1;
	}
}

static int close_stdin(struct background *process, const json_t *message G_GNUC_UNUSED, struct error *error)
{
	return background_close_input(process, error);
}

int e2b_close_stdin(struct http_call *call, struct error *error)
{
	return apply_to_process(call, close_stdin, error);
}

static int send_signal(struct background *process, const json_t *message, struct error *error)
{
	const json_t *signal = json_object_get(message, "signal");
	if (g_strcmp0(json_string_value(signal), "SIGNAL_SIGTERM") == 0 ||
	    json_integer_value(signal) == SIGTERM)
		return background_signal(process, SIGTERM, error);
	if (g_strcmp0(json_string_value(signal), "SIGNAL_SIGKILL") != 0 &&
	    json_integer_value(signal) != SIGKILL)
		return fail(error, ERROR_INVALID, "`signal` must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
	if (background_signal(process, SIGKILL, error) < 0)
		return -1;
	/* E2B's clients expect the process to be gone when the reply comes. */
	return background_wait(process, BACKGROUND_END, -1, deadline_after_ms(KILL_TIMEOUT_MS), error);
}

int e2b_send_signal(struct http_call *call, struct error *error)
{
	return apply_to_process(call, send_signal, error);
}

int e2b_read_terminal(const json_t *terminal, struct winsize *size, struct error *error)
{
	static const struct field fields[] = {
		{ "rows", read_count, 0, 0, UINT16_MAX },
		{ "cols", read_count, sizeof(uint32_t), 0, UINT16_MAX },
		{ NULL },
	};
	uint32_t numbers[2] = { 0 };
	int status = e2b_read(json_object_get(terminal, "size"), fields, numbers, error);
	*size = (struct winsize){ .ws_row = (uint16_t)numbers[0], .ws_col = (uint16_t)numbers[1] };
	return status;
}

static int resize_terminal(struct background *process, const json_t *message, struct error *error)
{
	const json_t *terminal = json_object_get(message, "pty");
	struct winsize size;
	if (e2b_read_terminal(terminal, &size, error) < 0)
		return -1;
	return terminal ? background_resize(process, size, error) : 0;
}

int e2b_update_process(struct http_call *call, struct error *error)
{
	return apply_to_process(call, resize_terminal, error);
}
