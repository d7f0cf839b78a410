/*
 * The daemon's calls to stat, list, move and remove files and make folders. Relative paths start at the
 * sandbox's `workdir`, which is its home.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"
#include "util/tokens.h"

static json_t *permissions_to_json(uint32_t mode)
{
	char text[] = "-rwxrwxrwx";
	if (S_ISDIR(mode) || S_ISLNK(mode))
		text[0] = S_ISDIR(mode) ? 'd' : 'L';
	for (unsigned i = 1; text[i]; i++)
		if (!(mode & S_IRUSR >> (i - 1)))
			text[i] = '-';
	return json_string(text);
}

/* Without an image, every file that is not the user's is shown as root's. */
static char *owner_of(const struct box_view *view, uint32_t uid)
{
	if (uid == box_uid(view))
		return g_strdup(box_user(view));
	return view->spec->image && uid ? g_strdup_printf("%u", uid) : g_strdup("root");
}

static json_t *metadata_of(const struct box_view *view, const char *path)
{
	g_autoptr(json_t) attributes = files_read_attributes(view, path, &(struct error){ 0 });
	json_t *metadata = json_object();
	const char *name;
	json_t *value;
	json_object_foreach(attributes, name, value)
		if (g_str_has_prefix(name, E2B_ATTRIBUTES))
			json_object_set(metadata, name + strlen(E2B_ATTRIBUTES), value);
	return metadata;
}

json_t *e2b_entry_to_json(const struct box_view *view, const struct file_entry *entry)
{
	const struct file_info *info = &entry->info;
	g_autofree char *path = g_canonicalize_filename(entry->path, "/");
	g_autofree char *name = g_path_get_basename(path);
	/* A link has the type of what it leads to, if that exists. */
	uint32_t shown_mode = entry->link_target && info->target_mode ? info->target_mode : info->mode;
	const char *type = S_ISLNK(shown_mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
	g_autofree char *owner = owner_of(view, info->uid);
	/* clang-format off */
	json_t *object = json_pack("{so so ss so si so ss ss so}",
		"name", text_or_null(name),
		"path", text_or_null(path),
		"type", S_ISDIR(shown_mode) ? "FILE_TYPE_DIRECTORY" : type,
		"size", json_sprintf("%" PRIu64, MIN(info->size, INT64_MAX)),
		"mode", (int)(shown_mode & ACCESSPERMS),
		"permissions", permissions_to_json(info->mode),
		"owner", owner,
		"group", owner,
		"modifiedTime", time_to_json(info->modified_ns / 1000 | 1));
	/* clang-format on */
	if (entry->link_target) {
		g_autofree char *folder = g_path_get_dirname(path);
		g_autofree char *target = g_canonicalize_filename(entry->link_target, folder);
		json_object_set_new(object, "symlinkTarget", text_or_null(target));
		json_object_set_new(object, "isSymlink", json_true());
	}
	if (info->has_attributes)
		json_object_set_new(object, "metadata", metadata_of(view, entry->path));
	return object;
}

/* The arguments of any of these calls, and what its handler holds until it returns. */
struct path_request {
	char *path, *source, *destination;
	uint32_t depth;
	struct sandbox_use use;
	struct file_entry entry;
};

static void path_request_clear(struct path_request *request)
{
	g_free(request->path);
	g_free(request->source);
	g_free(request->destination);
	file_entry_clear(&request->entry);
	sandbox_use_end(&request->use);
}

#define cleanup_path_request __attribute__((cleanup(path_request_clear)))

static int read_request(struct http_call *call, struct path_request *request, struct error *error)
{
	static const struct field fields[] = {
		{ "path", read_string, offsetof(struct path_request, path) },
		{ "source", read_string, offsetof(struct path_request, source) },
		{ "destination", read_string, offsetof(struct path_request, destination) },
		{ "depth", read_count, offsetof(struct path_request, depth), 0, UINT32_MAX },
		{ NULL },
	};
	return e2b_read_body(call, fields, request, error) < 0 ? -1
							       : e2b_use_sandbox(call, &request->use, error);
}

static int reply_entry(struct http_call *call, const struct path_request *request, struct error *error)
{
	return http_reply_json(
		call, 200, json_pack("{so}", "entry", e2b_entry_to_json(&request->use.view, &request->entry)),
		error);
}

int e2b_stat(struct http_call *call, struct error *error)
{
	cleanup_path_request struct path_request request = { 0 };
	if (read_request(call, &request, error) < 0)
		return -1;
	if (files_stat(&request.use.view, request.path, &request.entry, error) == 0)
		return reply_entry(call, &request, error);
	/* Nothing exists beneath a file. */
	if (error->number == ENOTDIR)
		error->kind = ERROR_NOT_FOUND;
	return -1;
}

int e2b_make_dir(struct http_call *call, struct error *error)
{
	cleanup_path_request struct path_request request = { 0 };
	if (read_request(call, &request, error) < 0)
		return -1;
	int made =
		files_make_folder(&request.use.view, request.path, FILES_DEFAULT_MODE, &request.entry, error);
	if (made > 0)
		return reply_entry(call, &request, error);
	/* The SDKs read `already_exists` as success, so a file in the way must not be that. */
	if (made < 0 && error->number == EEXIST)
		error->kind = ERROR_INVALID;
	if (made < 0)
		return -1;
	errno = EEXIST;
	return fail_errno(error, "make the folder %s", request.entry.path);
}

int e2b_move(struct http_call *call, struct error *error)
{
	cleanup_path_request struct path_request request = { 0 };
	if (read_request(call, &request, error) < 0)
		return -1;
	if (!request.source || !*request.source || !request.destination || !*request.destination)
		return fail(error, ERROR_INVALID, "`source` and `destination` are required");
	if (files_move(&request.use.view, request.source, request.destination, true, &request.entry, error) <
	    0)
		return -1;
	return reply_entry(call, &request, error);
}

int e2b_list_dir(struct http_call *call, struct error *error)
{
	cleanup_path_request struct path_request request = { 0 };
	if (read_request(call, &request, error) < 0)
		return -1;
	const struct box_view *view = &request.use.view;
	struct file_query query = { .depth = CLAMP(request.depth, 1, FILES_MAX_DEPTH),
				    .limit = FILES_MAX_ENTRIES };
	cleanup_file_listing struct file_listing listing = { 0 };
	if (files_list(view, request.path, &query, &listing, error) < 0)
		return -1;
	/* The reply has no way to say that it is partial. */
	if (listing.truncated)
		return fail(error, ERROR_TOO_LARGE,
			    "the listing has over %d entries, or took too long; ask for less depth",
			    FILES_MAX_ENTRIES);
	json_t *entries = json_array();
	for (unsigned i = 0; i < listing.entries->len; i++)
		json_array_append_new(entries, e2b_entry_to_json(view, &g_array_index(listing.entries,
										      struct file_entry, i)));
	return http_reply_json(call, 200, json_pack("{so}", "entries", entries), error);
}

int e2b_remove(struct http_call *call, struct error *error)
{
	cleanup_path_request struct path_request request = { 0 };
	if (read_request(call, &request, error) < 0)
		return -1;
	if (!request.path || !*request.path)
		return fail(error, ERROR_INVALID, "`path` is required");
	if (files_remove(&request.use.view, request.path, true, error) < 0 && error->kind != ERROR_NOT_FOUND)
		return -1;
	return rpc_reply_empty(call, error);
}
