/* A sandbox's files and folders. Paths travel in the query, where they may be any bytes. */
#include <sys/stat.h>

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "base/clock.h"
#include "engine/box/files/files.h"
#include "server/download.h"

static const char *required_query(const struct http_call *call, const char *name, struct error *error)
{
	const char *value = http_query(call, name);
	if (value && *value)
		return value;
	error_set(error, ERROR_INVALID, "the query parameter `%s` is required", name);
	return NULL;
}

/*
 * For a route that requires the query parameter `path`: begins a use of the sandbox, and returns the path or
 * NULL.
 */
static const char *use_sandbox_for_path(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	const char *path = required_query(call, "path", error);
	return path && rest_use_sandbox(call, use, error) == 0 ? path : NULL;
}

static int query_mode(const struct http_call *call, int *mode, struct error *error)
{
	const char *text = http_query(call, "mode");
	guint64 number = 0;
	if (text && !g_ascii_string_to_unsigned(text, 8, 0, ACCESSPERMS, &number, NULL))
		return fail(error, ERROR_INVALID, "the query parameter `mode` must be octal, from 0 to 0777");
	*mode = text ? (int)number : FILES_DEFAULT_MODE;
	return 0;
}

static int write_piece(void *upload, const void *data, size_t size, struct error *error)
{
	return upload_write(upload, data, size, error);
}

int route_upload_file(struct http_call *call, struct error *error)
{
	int mode;
	if (rest_allow_query(call, error, "path", "mode") < 0 || query_mode(call, &mode, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	g_autoptr(upload_t) upload =
		path ? upload_begin(&use.view, path, mode, http_body_size(call), error) : NULL;
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!upload || http_body_to_sink(call, INT64_MAX, write_piece, upload, error) < 0 ||
	    upload_commit(upload, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_entry_to_json(&entry), error);
}

int route_download_file(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path =
		rest_allow_query(call, error, "path") < 0 ? NULL : use_sandbox_for_path(call, &use, error);
	return path ? api_reply_file(call, &use.view, path, error) : -1;
}

int route_remove_file(struct http_call *call, struct error *error)
{
	bool recursive = false;
	if (rest_allow_query(call, error, "path", "recursive") < 0 ||
	    rest_query_boolean(call, "recursive", &recursive, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	return path ? files_remove(&use.view, path, recursive, error) : -1;
}

int route_stat_file(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path =
		rest_allow_query(call, error, "path") < 0 ? NULL : use_sandbox_for_path(call, &use, error);
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!path || files_stat(&use.view, path, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_entry_to_json(&entry), error);
}

int route_chmod_file(struct http_call *call, struct error *error)
{
	int mode;
	if (rest_allow_query(call, error, "path", "mode") < 0 || !required_query(call, "mode", error) ||
	    query_mode(call, &mode, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!path || files_chmod(&use.view, path, mode, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_entry_to_json(&entry), error);
}

int route_move_file(struct http_call *call, struct error *error)
{
	bool overwrite = false;
	if (rest_allow_query(call, error, "path", "to", "overwrite") < 0 ||
	    !required_query(call, "to", error) ||
	    rest_query_boolean(call, "overwrite", &overwrite, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!path || files_move(&use.view, path, http_query(call, "to"), overwrite, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_entry_to_json(&entry), error);
}

int route_make_link(struct http_call *call, struct error *error)
{
	bool overwrite = false;
	if (rest_allow_query(call, error, "path", "target", "overwrite") < 0 ||
	    !required_query(call, "target", error) ||
	    rest_query_boolean(call, "overwrite", &overwrite, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!path ||
	    files_make_link(&use.view, path, http_query(call, "target"), overwrite, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 201, file_entry_to_json(&entry), error);
}

int route_make_folder(struct http_call *call, struct error *error)
{
	int mode;
	if (rest_allow_query(call, error, "path", "mode") < 0 || query_mode(call, &mode, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	cleanup_file_entry struct file_entry entry = { 0 };
	int made = path ? files_make_folder(&use.view, path, mode, &entry, error) : -1;
	return made < 0 ? -1 : http_reply_json(call, made ? 201 : 200, file_entry_to_json(&entry), error);
}

static int reply_listing(struct http_call *call, struct file_query query, struct error *error)
{
	uint64_t depth = query.depth;
	uint64_t limit = query.limit;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_query_number(call, "depth", 1, FILES_MAX_DEPTH, &depth, error) < 0 ||
	    rest_query_number(call, "limit", 1, FILES_MAX_ENTRIES, &limit, error) < 0 ||
	    rest_use_sandbox(call, &use, error) < 0)
		return -1;
	query.depth = (unsigned)depth;
	query.limit = (unsigned)limit;
	cleanup_file_listing struct file_listing listing = { 0 };
	if (files_list(&use.view, http_query(call, "path"), &query, &listing, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_listing_to_json(&listing), error);
}

int route_list_folder(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error, "path", "depth", "limit") < 0)
		return -1;
	return reply_listing(call, (struct file_query){ .depth = 1 }, error);
}

int route_search_files(struct http_call *call, struct error *error)
{
	struct file_query query = { .glob = http_query(call, "glob"), .text = http_query(call, "text") };
	if (rest_allow_query(call, error, "path", "depth", "limit", "glob", "text", "ignore_case") < 0 ||
	    rest_query_boolean(call, "ignore_case", &query.ignore_case, error) < 0)
		return -1;
	if (!(query.glob && *query.glob) && !(query.text && *query.text))
		return fail(error, ERROR_INVALID, "give the query parameter `glob`, `text` or both");
	return reply_listing(call, query, error);
}

static int send_changes(struct http_call *call, struct watch *watch, struct error *error)
{
	for (int status = 0; status == 0;) {
		cleanup_file_event struct file_event event = { 0 };
		int received = watch_next(watch, http_hangup_fd(call), deadline_after_ms(RELAY_QUIET_MS),
					  &event, error);
		if (received < 0)
			return error->kind == ERROR_CANCELLED
				       ? -1
				       : rest_send_event(call, "failure", rest_error_to_json(error), error);
		status = received ? rest_send_event(call, "change", file_event_to_json(&event), error)
				  : http_events_keep_alive(call, error);
	}
	return -1;
}

int route_watch_files(struct http_call *call, struct error *error)
{
	bool recursive = false;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (rest_allow_query(call, error, "path", "recursive") < 0 ||
	    rest_query_boolean(call, "recursive", &recursive, error) < 0 ||
	    rest_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(watch_t) watch = watch_begin(&use.view, http_query(call, "path"), recursive, error);
	if (!watch || http_events_begin(call, error) < 0 ||
	    rest_send_event(call, "start", json_object(), error) < 0)
		return -1;
	return send_changes(call, watch, error);
}
