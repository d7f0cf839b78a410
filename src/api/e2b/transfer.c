/* /files: downloads, and uploads of one file as it is or of several as a form. */
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "http/gunzip.h"
#include "http/multipart.h"
#include "server/download.h"
#include "util/json_text.h"

#define METADATA_HEADER "X-Metadata-"

enum {
	MAX_FILES = 100000 /* in one form; each takes memory in the reply */
};

static const char *path_of(const struct http_call *call)
{
	const char *path = http_query(call, "path");
	return path && *path ? path : NULL;
}

int e2b_download(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return e2b_use_sandbox(call, &use, error) < 0 ? -1
						      : api_reply_file(call, &use.view, path_of(call), error);
}

/* Stores the request's X-Metadata- headers on the upload. Returns them as an object, or NULL. */
static json_t *set_metadata(const struct http_call *call, struct upload *upload, struct error *error)
{
	g_autoptr(json_t) metadata = json_object();
	for (const struct http_field *header = http_header_fields(call); header->name; header++) {
		if (g_ascii_strncasecmp(header->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;
		g_autofree char *key = g_ascii_strdown(header->name + strlen(METADATA_HEADER), -1);
		g_autofree char *name = g_strconcat(E2B_ATTRIBUTES, key, NULL);
		if (upload_set_attribute(upload, name, header->value, error) < 0)
			return NULL;
		json_object_set_new(metadata, key, text_or_null(header->value));
	}
	return g_steal_pointer(&metadata);
}

struct incoming_file {
	const char *path;
	int64_t size;
	multipart_source *next;
	void *source;
};

/* Appends the file's entry to @written. */
static int receive_file(struct http_call *call, const struct box_view *view, struct incoming_file file,
			json_t *written, struct error *error)
{
	if (!file.path || !*file.path)
		return fail(error, ERROR_INVALID,
			    "name the file by the query parameter `path`, or a part's filename");
	g_autoptr(upload_t) upload = upload_begin(view, file.path, FILES_DEFAULT_MODE, file.size, error);
	g_autoptr(json_t) metadata = upload ? set_metadata(call, upload, error) : NULL;
	if (!metadata)
		return -1;
	const void *data = NULL;
	ssize_t size = 0;
	while ((size = file.next(file.source, &data, error)) > 0)
		if (upload_write(upload, data, (size_t)size, error) < 0)
			return -1;
	cleanup_file_entry struct file_entry entry = { 0 };
	if (size < 0 || upload_commit(upload, &entry, error) < 0)
		return -1;

	g_autofree char *path = g_canonicalize_filename(entry.path, "/");
	g_autofree char *name = g_path_get_basename(path);
	json_array_append_new(written, json_pack("{so ss so sO*}", "name", text_or_null(name), "type", "file",
						 "path", text_or_null(path), "metadata",
						 json_object_size(metadata) ? metadata : NULL));
	return 0;
}

static ssize_t next_of_part(void *form, const void **data, struct error *error)
{
	return multipart_read(form, data, error);
}

static int receive_form(struct http_call *call, const struct box_view *view, struct gunzip *body,
			json_t *written, struct error *error)
{
	cleanup_multipart struct multipart *form =
		multipart_new(http_header(call, "Content-Type"), gunzip_next, body, error);
	if (!form)
		return -1;
	struct multipart_part part;
	int found = 0;
	size_t listed_bytes = 0;
	while ((found = multipart_next(form, &part, error)) > 0) {
		if (!g_str_equal(part.name, "file"))
			continue;
		size_t most = path_of(call) ? 1 : MAX_FILES;
		if (json_array_size(written) == most)
			return fail(error, ERROR_INVALID,
				    "an upload holds one file with `path`, or %d without", MAX_FILES);
		struct incoming_file file = { path_of(call) ?: part.filename, -1, next_of_part, form };
		if (http_reserve(call, listed_bytes, error) < 0 ||
		    receive_file(call, view, file, written, error) < 0)
			return -1;
		listed_bytes += json_footprint(json_array_get(written, json_array_size(written) - 1));
	}
	if (found == 0 && json_array_size(written) == 0)
		return fail(error, ERROR_INVALID, "the form has no part named `file`");
	return found;
}

int e2b_upload(struct http_call *call, struct error *error)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(gunzip_t) body = gunzip_new(call, error);
	if (!body || e2b_use_sandbox(call, &use, error) < 0)
		return -1;
	g_autoptr(json_t) written = json_array();
	struct incoming_file whole = { path_of(call), http_body_size(call), gunzip_next, body };
	int status = multipart_is(http_header(call, "Content-Type"))
			     ? receive_form(call, &use.view, body, written, error)
			     : receive_file(call, &use.view, whole, written, error);
	return status < 0 ? -1 : http_reply_json(call, 200, g_steal_pointer(&written), error);
}
