/* Uploads and downloads, all streamed. The SDKs send and expect multipart bodies even for one file. */
#include <inttypes.h>

#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "engine/box/files/files.h"
#include "http/multipart.h"
#include "server/download.h"
#include "util/tokens.h"

enum {
	MAX_FILES = 100000,
	FILE_RECORD_BYTES = 1024, /* what the reply holds of a file, or of its error, beside its path */
	BOUNDARY_DIGITS = 40
};

static int write_piece(void *upload, const void *data, size_t size, struct error *error)
{
	return upload_write(upload, data, size, error);
}

/* Writes the file from @reader's current part, or from the whole body if @reader is NULL. */
static int store_file(struct http_call *call, struct multipart *reader, const struct box_view *view,
		      const char *path, struct file_entry *entry, struct error *error)
{
	g_autoptr(upload_t) upload = upload_begin(view, path, FILES_DEFAULT_MODE, -1, error);
	if (!upload || (!reader && http_body_to_sink(call, INT64_MAX, write_piece, upload, error) < 0))
		return -1;
	const void *data;
	for (ssize_t size; reader && (size = multipart_read(reader, &data, error)) != 0;)
		if (size < 0 || upload_write(upload, data, (size_t)size, error) < 0)
			return -1;
	return upload_commit(upload, entry, error);
}

struct batch {
	GHashTable *paths; /* by the "files[N]" that they are for */
	json_t *stored, *errors;
	size_t held_bytes;
};

static int receive_part(struct http_call *call, struct multipart *reader, const char *name,
			const struct box_view *view, struct batch *batch, struct error *error)
{
	const char *dot = strrchr(name, '.');
	g_autofree char *key = dot ? g_strndup(name, dot - name) : NULL;
	if (g_hash_table_size(batch->paths) + json_array_size(batch->stored) +
		    json_array_size(batch->errors) >
	    MAX_FILES)
		return fail(error, ERROR_TOO_LARGE, "an upload may hold at most %d files", MAX_FILES);
	if (g_strcmp0(dot, ".path") == 0) {
		char *path = multipart_read_text(reader, PATH_MAX, error);
		if (!path)
			return -1;
		batch->held_bytes += strlen(name) + strlen(path) + FILE_RECORD_BYTES;
		g_hash_table_replace(batch->paths, g_steal_pointer(&key), path);
		return http_reserve(call, batch->held_bytes, error);
	}
	const char *path = g_strcmp0(dot, ".file") == 0 ? g_hash_table_lookup(batch->paths, key) : NULL;
	if (!path)
		return fail(error, ERROR_INVALID,
			    "the part \"%.64s\" is not a files[N].file that follows its files[N].path", name);

	cleanup_file_entry struct file_entry entry = { 0 };
	if (store_file(call, reader, view, path, &entry, error) == 0)
		json_array_append_new(batch->stored, json_pack("{so sI}", "path", text_or_null(path), "bytes",
							       (json_int_t)entry.info.size));
	else
		json_array_append_new(batch->errors, text_or_null(error->message));
	g_hash_table_remove(batch->paths, key);
	return 0;
}

int daytona_upload_many(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	cleanup_multipart struct multipart *reader =
		daytona_use_sandbox(call, &use, error) < 0 ? NULL : multipart_of_request(call, error);
	if (!reader)
		return -1;
	g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(json_t) stored = json_array(), errors = json_array();
	struct batch batch = { paths, stored, errors };
	struct multipart_part part;
	for (int more; (more = multipart_next(reader, &part, error)) != 0;)
		if (more < 0 || receive_part(call, reader, part.name, &use.view, &batch, error) < 0)
			return -1;

	if (json_array_size(errors) == 0)
		return http_reply_json(call, 200, json_pack("{sO}", "files", stored), error);
	json_t *refusal = daytona_error_body(call, 400, NULL, json_string_value(json_array_get(errors, 0)));
	json_object_set(refusal, "errors", errors);
	json_object_set(refusal, "files", stored);
	return http_reply_json(call, 400, refusal, error);
}

static int find_file_part(struct multipart *reader, struct error *error)
{
	struct multipart_part part;
	for (int more; (more = multipart_next(reader, &part, error)) != 0;)
		if (more < 0 || g_str_equal(part.name, "file"))
			return MIN(more, 0);
	return fail(error, ERROR_INVALID, "the form has no part named `file`");
}

int daytona_upload(struct http_call *call, struct error *error)
{
	const char *path = daytona_required_query(call, "path", error);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (!path || daytona_use_sandbox(call, &use, error) < 0)
		return -1;
	bool is_form = multipart_is(http_header(call, "Content-Type"));
	cleanup_multipart struct multipart *reader = is_form ? multipart_of_request(call, error) : NULL;
	cleanup_file_entry struct file_entry entry = { 0 };
	if ((is_form && (!reader || find_file_part(reader, error) < 0)) ||
	    store_file(call, reader, &use.view, path, &entry, error) < 0)
		return -1;
	return http_reply_json(call, 200, file_entry_to_json(&entry), error);
}

static int send_content(struct http_call *call, struct download *download, struct error *error)
{
	const void *data;
	for (ssize_t size; (size = download_next(download, &data, error)) != 0;)
		if (size < 0 || http_stream_write(call, data, (size_t)size, error) < 0)
			return -1;
	return 0;
}

int daytona_download(struct http_call *call, struct error *error)
{
	const char *path = daytona_required_query(call, "path", error);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (!path || daytona_use_sandbox(call, &use, error) < 0)
		return -1;
	return api_reply_file(call, &use.view, path, error);
}

/*
 * The SDKs match a part to its request by the whole path. Some read that from `filename` and some from
 * `filename*`.
 */
static GString *part_head(const char *boundary, const char *name, const char *path)
{
	GString *head = g_string_new(NULL);
	g_string_printf(head, "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"", boundary,
			name);
	for (const char *at = path; *at; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(head, '\\');
		g_string_append_c(head, g_ascii_iscntrl(*at) ? '_' : *at);
	}
	g_string_append(head, "\"; filename*=utf-8''");
	g_string_append_uri_escaped(head, path, NULL, FALSE);
	return g_string_append(head, "\r\n");
}

static int send_part(struct http_call *call, const struct box_view *view, const char *boundary,
		     const char *path, struct error *error)
{
	struct file_info info;
	g_autoptr(download_t) download = download_begin(view, path, 0, -1, &info, error);
	g_autoptr(GString) head = part_head(boundary, download ? "file" : "error", path);
	if (download) {
		/* A file in /proc looks empty until it is read. */
		if (info.size > 0)
			g_string_append_printf(head, "Content-Length: %" PRIu64 "\r\n", info.size);
		g_string_append(head, "Content-Type: application/octet-stream\r\n\r\n");
	} else {
		g_autoptr(json_t) body = daytona_error_body(call, http_status_of(error->kind),
							    daytona_file_error_code(error), error->message);
		cleanup_free char *text = json_dumps(body, JSON_COMPACT);
		g_string_append_printf(head, "Content-Type: application/json\r\n\r\n%s", text);
	}
	if (http_stream_write(call, head->str, head->len, error) < 0 ||
	    (download && send_content(call, download, error) < 0))
		return -1;
	return http_stream_write(call, "\r\n", 2, error);
}

int daytona_download_many(struct http_call *call, struct error *error)
{
	static const struct field fields[] = { { "paths", read_strings }, { NULL } };
	g_auto(GStrv) paths = NULL;
	g_autofree char *boundary = token_new("", BOUNDARY_DIGITS);
	g_autofree char *type = g_strconcat("multipart/form-data; boundary=", boundary, NULL);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (daytona_read_body(call, fields, (void *)&paths, error) < 0 ||
	    daytona_require((void *)paths, "paths", error) < 0 ||
	    daytona_use_sandbox(call, &use, error) < 0 ||
	    http_stream_begin(call, 200, type, HTTP_SIZE_UNKNOWN, error) < 0)
		return -1;
	for (char **path = paths; path && *path; path++)
		if (send_part(call, &use.view, boundary, *path, error) < 0)
			return -1;
	g_autofree char *end = g_strconcat("--", boundary, "--\r\n", NULL);
	return http_stream_write(call, end, strlen(end), error);
}
