/* Watching a folder: as a stream of events, or by a watcher that the client creates and then polls. */
#include "sandbox/files/watchers.h"

#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"
#include "base/clock.h"

static struct file_watcher *begin_watch(const struct box_view *view, const json_t *message,
					struct error *error)
{
	static const struct field fields[] = {
		{ "path", read_string, offsetof(struct file_watcher_params, path) },
		{ "recursive", read_boolean, offsetof(struct file_watcher_params, recursive) },
		{ "includeEntry", read_boolean, offsetof(struct file_watcher_params, with_entries) },
		{ NULL },
	};
	struct file_watcher_params params = { 0 };
	int status = e2b_read(message, fields, &params, error);
	g_autofree char *path = params.path;
	return status < 0 ? NULL : file_watcher_new(view, &params, error);
}

/* Collects changes as an array of E2B's events. */
struct collector {
	const struct box_view *view;
	json_t *events;
};

static void collect_change(void *user, enum file_change change, const char *name,
			   const struct file_entry *entry)
{
	static const char *const types[FILE_CHANGE_COUNT] = {
		[FILE_CREATED] = "EVENT_TYPE_CREATE",  [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
		[FILE_REMOVED] = "EVENT_TYPE_REMOVE",  [FILE_MOVED_FROM] = "EVENT_TYPE_RENAME",
		[FILE_MOVED_TO] = "EVENT_TYPE_CREATE", [FILE_ATTRIBUTES_CHANGED] = "EVENT_TYPE_CHMOD",
	};
	const struct collector *collector = user;
	json_t *event = json_pack("{so ss}", "name", text_or_null(name), "type", types[change]);
	if (entry)
		json_object_set_new(event, "entry", e2b_entry_to_json(collector->view, entry));
	json_array_append_new(collector->events, event);
}

static int send_changes(struct http_call *call, const struct box_view *view, struct file_watcher *watcher,
			struct error *error)
{
	int64_t deadline_us = deadline_after_ms(rpc_timeout_ms(call));
	while (clock_now_us() < deadline_us) {
		g_autoptr(json_t) events = json_array();
		struct collector collector = { view, events };
		const struct file_watcher_io io = { http_hangup_fd(call), collect_change, &collector };
		int64_t until_us = MIN(deadline_us, deadline_after_ms(rpc_keepalive_ms(call)));
		int received = file_watcher_next(watcher, view, &io, until_us, error);
		if (received < 0)
			return -1;
		json_t *message = received ? json_pack("{sO}", "filesystem", json_array_get(events, 0))
					   : json_pack("{s{}}", "keepalive");
		if (rpc_send(call, message, error) < 0)
			return -1;
	}
	return fail(error, ERROR_TIMEOUT, "the watch's timeout passed");
}

int e2b_watch_dir(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) message = rpc_receive_only(call, error);
	if (!message || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	http_forgo_grace(call);
	g_autoptr(file_watcher_t) watcher = begin_watch(&use.view, message, error);
	if (!watcher || rpc_begin(call, json_pack("{s{}}", "start"), error) < 0)
		return -1;
	return rpc_end(call, send_changes(call, &use.view, watcher, error), error);
}

int e2b_create_watcher(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) message = http_body_json(call, E2B_BODY_BYTES, error);
	if (!message || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(file_watcher_t) watcher = begin_watch(&use.view, message, error);
	g_autofree char *id = watcher ? file_watchers_add(&use, watcher, error) : NULL;
	return id ? http_reply_json(call, 200, json_pack("{ss}", "watcherId", id), error) : -1;
}

static const struct field id_fields[] = { { "watcherId", read_string }, { NULL } };

int e2b_get_watcher_events(struct http_call *call, struct error *error)
{
	g_autofree char *id = NULL;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (e2b_read_body(call, id_fields, (void *)&id, error) < 0 || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(file_watcher_t) watcher = file_watchers_find(&use, id, error);
	g_autoptr(json_t) events = json_array();
	struct collector collector = { &use.view, events };
	const struct file_watcher_io io = { http_hangup_fd(call), collect_change, &collector };
	if (!watcher || file_watcher_poll(watcher, &use.view, &io, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{sO}", "events", events), error);
}

int e2b_remove_watcher(struct http_call *call, struct error *error)
{
	g_autofree char *id = NULL;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (e2b_read_body(call, id_fields, (void *)&id, error) < 0 ||
	    e2b_use_sandbox(call, &use, error) < 0 || file_watchers_remove(&use, id, error) < 0)
		return -1;
	return rpc_reply_empty(call, error);
}
