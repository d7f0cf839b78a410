/* Files by name: listing, searching and changing. Their content moves in transfer.c. */
#include "engine/box/files/files.h"

#include <sys/stat.h>

#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "sandbox/files/edit.h"
#include "util/tokens.h"

const char *daytona_file_error_code(const struct error *error)
{
	if (error->number == ENOENT)
		return "FILE_NOT_FOUND";
	if (error->number == EISDIR)
		return "INVALID_FILE_PATH";
	return error->number && error->kind == ERROR_DENIED ? "FILE_ACCESS_DENIED" : NULL;
}

static const char *use_sandbox_for_path(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	const char *path = daytona_required_query(call, "path", error);
	return path && daytona_use_sandbox(call, use, error) == 0 ? path : NULL;
}

static int read_mode(const struct http_call *call, int *mode, struct error *error)
{
	const char *text = http_query(call, "mode");
	guint64 number = 0;
	if (text && *text && !g_ascii_string_to_unsigned(text, 8, 0, ACCESSPERMS, &number, NULL))
		return fail(error, ERROR_INVALID, "`mode` must be octal, from 0 to 0777");
	*mode = text && *text ? (int)number : FILES_DEFAULT_MODE;
	return 0;
}

static json_t *describe_entry(const struct file_entry *entry)
{
	const struct file_info *info = &entry->info;
	bool is_folder = S_ISDIR(info->mode) || S_ISDIR(info->target_mode);
	char letters[] = "-rwxrwxrwx";
	for (int bit = 0; bit < 9; bit++)
		if (!(info->mode & (S_IRUSR >> bit)))
			letters[bit + 1] = '-';
	if (is_folder)
		letters[0] = 'd';
	g_autoptr(json_t) facts = file_entry_to_json(entry);
	json_t *time = json_object_get(facts, "modified_at");
	return json_pack("{sO sO sO sO sO sO sb ss so so}", "name", json_object_get(facts, "name"), "path",
			 json_object_get(facts, "path"), "size", json_object_get(facts, "size"),
			 "permissions", json_object_get(facts, "mode"), "modTime", time, "modifiedAt", time,
			 "isDir", is_folder, "mode", letters, "owner", json_sprintf("%u", info->uid), "group",
			 json_sprintf("%u", info->uid));
}

static json_t *describe_path(const struct file_entry *entry)
{
	return text_or_null(entry->path);
}

static json_t *describe_match(const struct file_entry *entry)
{
	return json_pack("{so sI so}", "file", text_or_null(entry->path), "line", (json_int_t)entry->line,
			 "content", text_or_null(entry->text ?: ""));
}

/* The SDKs cannot report that a list was cut short, so that is an error. */
static json_t *search(struct http_call *call, struct file_query query,
		      json_t *(*describe)(const struct file_entry *), struct error *error)
{
	const char *path = http_query(call, "path");
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	cleanup_file_listing struct file_listing listing = { 0 };
	query.limit = FILES_MAX_ENTRIES;
	if (daytona_use_sandbox(call, &use, error) < 0 ||
	    files_list(&use.view, path && *path ? path : ".", &query, &listing, error) < 0)
		return NULL;
	if (listing.truncated) {
		error_set(
			error, ERROR_TOO_LARGE,
			"there are over %d results, or the search took too long: start from a smaller folder",
			FILES_MAX_ENTRIES);
		return NULL;
	}
	json_t *items = json_array();
	for (unsigned i = 0; i < listing.entries->len; i++)
		json_array_append_new(items, describe(&g_array_index(listing.entries, struct file_entry, i)));
	return items;
}

int daytona_list_files(struct http_call *call, struct error *error)
{
	int64_t depth = 1;
	if (daytona_parse_number(http_query(call, "depth"), "depth", 1, INT32_MAX, &depth, error) < 0)
		return -1;
	json_t *items = search(call, (struct file_query){ .depth = MIN(depth, FILES_MAX_DEPTH) },
			       describe_entry, error);
	return items ? http_reply_json(call, 200, items, error) : -1;
}

int daytona_find_in_files(struct http_call *call, struct error *error)
{
	const char *text = daytona_required_query(call, "pattern", error);
	json_t *items =
		text ? search(call, (struct file_query){ .text = text }, describe_match, error) : NULL;
	return items ? http_reply_json(call, 200, items, error) : -1;
}

int daytona_search_names(struct http_call *call, struct error *error)
{
	const char *glob = daytona_required_query(call, "pattern", error);
	json_t *items = glob ? search(call, (struct file_query){ .glob = glob }, describe_path, error) : NULL;
	return items ? http_reply_json(call, 200, json_pack("{so}", "files", items), error) : -1;
}

int daytona_file_info(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	cleanup_file_entry struct file_entry entry = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	return !path || files_stat(&use.view, path, &entry, error) < 0
		       ? -1
		       : http_reply_json(call, 200, describe_entry(&entry), error);
}

int daytona_make_folder(struct http_call *call, struct error *error)
{
	int mode;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = read_mode(call, &mode, error) < 0 ? NULL : use_sandbox_for_path(call, &use, error);
	return !path || files_make_folder(&use.view, path, mode, NULL, error) < 0
		       ? -1
		       : http_reply(call, 201, NULL, NULL, 0);
}

int daytona_remove_file(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = use_sandbox_for_path(call, &use, error);
	bool recursive = g_ascii_strcasecmp(http_query(call, "recursive") ?: "", "true") == 0;
	if (path && files_remove(&use.view, path, recursive, error) == 0)
		return 0;
	return path && error->number == ENOTEMPTY ? http_fail_with(call, 400) : -1;
}

int daytona_move_file(struct http_call *call, struct error *error)
{
	const char *from = daytona_required_query(call, "source", error);
	const char *to = from ? daytona_required_query(call, "destination", error) : NULL;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (!to || daytona_use_sandbox(call, &use, error) < 0 ||
	    files_move(&use.view, from, to, false, NULL, error) < 0)
		return -1;
	return http_reply(call, 200, NULL, NULL, 0);
}

/* No owner is ever changed, so only the one that the file has already can be asked for. */
static int check_owner(const struct box_view *view, const char *path, const char *name, struct error *error)
{
	cleanup_file_entry struct file_entry entry = { 0 };
	if (!name || !*name)
		return 0;
	if (files_stat(view, path, &entry, error) < 0)
		return -1;
	if (entry.info.uid == box_uid(view) && daytona_is_user(view, name))
		return 0;
	return fail(error, ERROR_DENIED, "changing a file's owner or group to \"%.64s\" is not supported",
		    name);
}

int daytona_set_permissions(struct http_call *call, struct error *error)
{
	int mode;
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	const char *path = read_mode(call, &mode, error) < 0 ? NULL : use_sandbox_for_path(call, &use, error);
	if (!path || check_owner(&use.view, path, http_query(call, "owner"), error) < 0 ||
	    check_owner(&use.view, path, http_query(call, "group"), error) < 0 ||
	    (mode == FILES_DEFAULT_MODE ? files_stat(&use.view, path, NULL, error)
					: files_chmod(&use.view, path, mode, NULL, error)) < 0)
		return -1;
	return http_reply(call, 200, NULL, NULL, 0);
}

struct replacement {
	char **paths;
	GBytes *old_text, *new_text;
};

static void replacement_clear(struct replacement *replacement)
{
	g_strfreev(replacement->paths);
	g_bytes_unref(replacement->old_text);
	g_bytes_unref(replacement->new_text);
}

int daytona_replace_in_files(struct http_call *call, struct error *error)
{
	static const struct field fields[] = {
		{ "files", read_strings, offsetof(struct replacement, paths) },
		{ "pattern", read_text, offsetof(struct replacement, old_text) },
		{ "newValue", read_text, offsetof(struct replacement, new_text) },
		{ NULL },
	};
	cleanup_with(replacement_clear) struct replacement params = { 0 };
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_read_body(call, fields, &params, error) < 0 ||
	    daytona_require(params.old_text, "pattern", error) < 0 ||
	    daytona_require(params.new_text, "newValue", error) < 0 ||
	    daytona_use_sandbox(call, &use, error) < 0)
		return -1;

	json_t *results = json_array();
	for (char **path = params.paths; path && *path; path++) {
		/* A conflict with no errno is a file without the text, which to Daytona is a success. */
		bool done = files_edit(&use, *path, params.old_text, params.new_text, true, error) >= 0 ||
			    (error->kind == ERROR_CONFLICT && !error->number);
		json_array_append_new(results,
				      json_pack("{ss sb so*}", "file", *path, "success", done, "error",
						done ? NULL : text_or_null(error->message)));
	}
	return http_reply_json(call, 200, results, error);
}
