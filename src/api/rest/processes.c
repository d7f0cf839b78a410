/* Background processes, and cancelling what runs in the foreground. */
#include "api/rest/processes.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "api/rest/routes.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/core/foreground_runs.h"
#include "sandbox/processes/follow.h"

enum {
	CANCEL_WAIT_MS = 10000,
	MAX_WAIT_S = 3600,
	FOLLOW_PAGE_BYTES = 128 << 10,
};

struct terminal_size {
	uint32_t rows, columns;
};

static const struct field terminal_size_fields[] = {
	{ "rows", read_count, offsetof(struct terminal_size, rows), 1, UINT16_MAX },
	{ "columns", read_count, offsetof(struct terminal_size, columns), 1, UINT16_MAX },
	{ NULL },
};

static struct winsize winsize_of(struct terminal_size size)
{
	return (struct winsize){ .ws_row = (uint16_t)size.rows, .ws_col = (uint16_t)size.columns };
}

/* Takes over @data. The event's id is the offset from which a client can resume. */
static void append_event(GString *events, const char *name, uint64_t next_offset, json_t *data)
{
	g_autoptr(json_t) owned = data;
	g_autoptr(GString) line = json_to_line(owned);
	g_string_append_printf(events, "id: %" PRIu64 "\nevent: %s\ndata: %s\n", next_offset, name,
			       line->str);
}

struct follower {
	struct http_call *call;
	struct background *process;
	bool stream_begun;
};

static int send_page(void *user, struct log_page *page, struct error *error)
{
	struct follower *follower = user;
	struct http_call *call = follower->call;
	/* The stream begins only with the first page, so that a bad offset still gets an error status. */
	if (!follower->stream_begun && http_events_begin(call, error) < 0)
		return -1;
	follower->stream_begun = true;

	g_autoptr(GString) events = g_string_new(NULL);
	if (page->dropped_bytes)
		append_event(events, "dropped", page->offset + page->dropped_bytes,
			     json_pack("{sI sI}", "offset", (json_int_t)page->offset, "bytes",
				       (json_int_t)page->dropped_bytes));
	for (unsigned i = 0; i < page->chunks->len; i++) {
		const struct log_chunk *chunk = page->chunks->pdata[i];
		append_event(events, chunk->stream == STREAM_STDOUT ? "stdout" : "stderr",
			     chunk->offset + chunk->bytes->len, log_chunk_to_json(chunk));
	}
	if (page->last)
		append_event(events, "result", page->next_offset,
			     background_result_to_json(follower->process));
	return events->len ? http_stream_write(call, events->str, events->len, error) : 0;
}

static int send_keepalive(void *user, struct error *error)
{
	const struct follower *follower = user;
	return http_events_keep_alive(follower->call, error);
}

static int follow(struct http_call *call, struct background *process, uint64_t offset, bool attached,
		  struct error *error)
{
	struct follower follower = { call, process, .stream_begun = attached };
	const struct follow_params params = {
		.offset = offset,
		.page_bytes = FOLLOW_PAGE_BYTES,
		.deadline_us = NO_DEADLINE,
		.sets_pace = attached,
		.client_fd = http_hangup_fd(call),
		.send_page = send_page,
		.send_keepalive = send_keepalive,
		.keepalive_ms = RELAY_QUIET_MS,
		.user = &follower,
	};
	return background_follow(process, &params, error) < 0 ? -1 : 0;
}

/* Streams the process from its first byte, and cancels it when the stream ends for any reason. */
static int follow_attached(struct http_call *call, struct background *process, struct error *error)
{
	bool begun = http_events_begin(call, error) == 0 &&
		     rest_send_event(call, "start", background_to_json(process, false), error) == 0;
	int status = begun ? follow(call, process, 0, true, error) : -1;
	background_cancel(process);
	return status;
}

static struct background *start_process(struct http_call *call, struct run_request *request,
					const struct background_options *options, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return rest_use_sandbox(call, &use, error) < 0 ? NULL
						       : background_start(&use, request, options, error);
}

int rest_start_process(struct http_call *call, struct run_request *request,
		       const struct background_options *options, struct error *error)
{
	g_autoptr(background_t) process = start_process(call, request, options, error);
	if (process && options && options->attached)
		return follow_attached(call, process, error);
	return process ? http_reply_json(call, 201, background_to_json(process, false), error) : -1;
}

int route_start_process(struct http_call *call, struct error *error)
{
	static const struct field option_fields[] = {
		{ "keep_stdin", read_boolean, offsetof(struct background_options, keep_stdin) },
		{ "terminal", read_boolean, offsetof(struct background_options, on_terminal) },
		{ NULL },
	};
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	request.door = rest_door_of(call);
	struct background_options options = { 0 };
	struct terminal_size size = { 0 };
	g_autofree char *name = NULL;
	struct field_set sets[] = {
		{ run_request_fields, &request },
		{ option_fields, &options },
		{ terminal_size_fields, &size },
		{ rest_name_fields, &name },
	};
	g_autoptr(json_t) body =
		rest_allow_query(call, error) < 0 ? NULL : http_body_json(call, REQUEST_MAX_BYTES, error);
	if (!body || fields_read(body, sets, LENGTH(sets), error) < 0)
		return -1;
	if ((size.rows || size.columns) && !options.on_terminal)
		return fail(error, ERROR_INVALID, "`rows` and `columns` go with `terminal`");
	options.terminal_size = winsize_of(size);
	options.name = name;
	/* Together with `background`, `stream` stays in the request, to be refused. */
	options.attached = request.stream && !request.background;
	request.stream &= !options.attached;
	request.program = !request.code && !request.command && request.argv && request.argv[0];
	return rest_start_process(call, &request, &options, error);
}

int route_list_processes(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error) < 0 || rest_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(GPtrArray) processes = background_list(&use);
	json_t *items = json_array();
	for (unsigned i = 0; i < processes->len; i++)
		json_array_append_new(items, background_to_json(processes->pdata[i], false));
	return rest_reply_items(call, items, error);
}

/* The use of the sandbox ends on return, so that a slow reader does not hold up a stop or a delete. */
static struct background *find_process(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return rest_use_sandbox(call, &use, error) < 0
		       ? NULL
		       : background_find(&use, http_param(call, "process"), error);
}

/* For a route that takes no query parameters. */
static struct background *find_process_no_query(struct http_call *call, struct error *error)
{
	return rest_allow_query(call, error) < 0 ? NULL : find_process(call, error);
}

static int wait_as_requested(struct http_call *call, struct background *process, uint64_t offset,
			     struct error *error)
{
	uint64_t wait_s = 0;
	if (rest_query_number(call, "wait", 0, MAX_WAIT_S, &wait_s, error) < 0)
		return -1;
	return wait_s ? background_wait(process, offset, http_hangup_fd(call),
					deadline_after_ms((int64_t)wait_s * 1000), error)
		      : 0;
}

int route_get_process(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process =
		rest_allow_query(call, error, "wait") < 0 ? NULL : find_process(call, error);
	if (!process || wait_as_requested(call, process, BACKGROUND_END, error) < 0)
		return -1;
	return http_reply_json(call, 200, background_to_json(process, true), error);
}

int route_cancel_process(struct http_call *call, struct error *error)
{
	g_autoptr(background_t) process = find_process_no_query(call, error);
	if (!process)
		return -1;
	background_cancel(process);
	if (background_wait(process, BACKGROUND_END, http_hangup_fd(call), deadline_after_ms(CANCEL_WAIT_MS),
			    error) < 0)
		return -1;
	return http_reply_json(call, 200, background_to_json(process, true), error);
}

int route_delete_process(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error) < 0 || rest_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(background_t) process = background_find(&use, http_param(call, "process"), error);
	if (!process)
		return -1;
	background_remove(&use, process);
	return 0;
}

static int reply_page(struct http_call *call, struct background *process, uint64_t offset,
		      struct error *error)
{
	uint64_t limit_bytes = OUTPUT_LOG_MAX_BYTES;
	cleanup_log_page struct log_page page = { 0 };
	if (rest_query_number(call, "limit", 1, OUTPUT_LOG_MAX_BYTES, &limit_bytes, error) < 0 ||
	    wait_as_requested(call, process, offset, error) < 0 ||
	    background_read(process, offset, limit_bytes, &page, error) < 0)
		return -1;
	json_t *items = json_array();
	for (unsigned i = 0; i < page.chunks->len; i++)
		json_array_append_new(items, log_chunk_to_json(page.chunks->pdata[i]));
	json_t *result = page.last ? background_result_to_json(process) : json_null();
	return http_reply_json(call, 200,
			       json_pack("{so sI sI so}", "items", items, "next_offset",
					 (json_int_t)page.next_offset, "dropped_bytes",
					 (json_int_t)page.dropped_bytes, "result", result),
			       error);
}

int route_process_output(struct http_call *call, struct error *error)
{
	uint64_t offset = 0;
	bool following = false;
	if (rest_allow_query(call, error, "offset", "follow", "limit", "wait") < 0 ||
	    rest_query_number(call, "offset", 0, INT64_MAX, &offset, error) < 0 ||
	    rest_query_boolean(call, "follow", &following, error) < 0)
		return -1;
	if (following && (http_query(call, "limit") || http_query(call, "wait")))
		return fail(error, ERROR_INVALID, "`limit` and `wait` do not go with `follow`");
	/* The header overrides `offset`, because a browser that reconnects sends its first URL again. */
	const char *resume = http_header(call, "Last-Event-ID");
	if (resume && !g_ascii_string_to_unsigned(resume, 10, 0, INT64_MAX, &offset, NULL))
		return fail(error, ERROR_INVALID, "the Last-Event-ID header must be an offset");
	g_autoptr(background_t) process = find_process(call, error);
	if (!process)
		return -1;
	return following ? follow(call, process, offset, false, error)
			 : reply_page(call, process, offset, error);
}

static int write_piece(void *process, const void *data, size_t size, struct error *error)
{
	return background_write(process, data, size, error);
}

int route_process_input(struct http_call *call, struct error *error)
{
	bool closing = false;
	if (rest_allow_query(call, error, "close") < 0 ||
	    rest_query_boolean(call, "close", &closing, error) < 0)
		return -1;
	g_autoptr(background_t) process = find_process(call, error);
	if (!process || http_body_to_sink(call, INT64_MAX, write_piece, process, error) < 0)
		return -1;
	return closing ? background_close_input(process, error) : 0;
}

static int read_signal(const struct field *field, json_t *value, void *target, struct error *error)
{
	if (!json_is_string(value))
		return read_count(field, value, target, error);
	const char *name = json_string_value(value);
	name += g_ascii_strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
	for (int number = 1; number < NSIG; number++)
		if (sigabbrev_np(number) && g_ascii_strcasecmp(sigabbrev_np(number), name) == 0) {
			*(uint32_t *)target = (uint32_t)number;
			return 0;
		}
	return fail(error, ERROR_INVALID, "`%s` must be a signal's number, or a name such as SIGTERM",
		    field->name);
}

int route_signal_process(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "signal", read_signal, 0, 1, NSIG - 1 }, { NULL } };
	static const struct field cancel_fields[] = { { "cancel", read_boolean }, { NULL } };
	uint32_t signal = 0;
	bool cancel = false;
	const struct field_set sets[] = { { fields, &signal }, { cancel_fields, &cancel } };
	g_autoptr(background_t) process = find_process_no_query(call, error);
	if (!process || rest_read_body(call, sets, LENGTH(sets), error) < 0)
		return -1;
	return signal ? (cancel ? background_interrupt : background_signal)(process, (int)signal, error)
		      : fail(error, ERROR_INVALID, "`signal` is required");
}

int route_resize_process(struct http_call *call, struct error *error)
{
	struct terminal_size size = { 0 };
	g_autoptr(background_t) process = find_process_no_query(call, error);
	if (!process ||
	    rest_read_body(call, &(struct field_set){ terminal_size_fields, &size }, 1, error) < 0)
		return -1;
	if (!size.rows || !size.columns)
		return fail(error, ERROR_INVALID, "`rows` and `columns` are required");
	return background_resize(process, winsize_of(size), error);
}

int route_cancel_runs(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error) < 0 || rest_use_sandbox(call, &use, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{si}", "cancelled", foreground_runs_cancel_all(&use)),
			       error);
}
