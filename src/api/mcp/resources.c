#include "api/mcp/resources.h"

#include <string.h>

#include "engine/box/files/files.h"
#include "sandbox/core/default.h"

#define SCHEME "sandlot://"

/* Clients hang up on a message of 10 MiB. Base64 adds a third, and JSON's escapes can make text six-fold. */
enum {
	READ_MAX_BYTES = 7 << 20,
	READ_MAX_TEXT_BYTES = 3 << 19
};

const char *mime_type_of(const char *path)
{
	static const char *const types[][2] = {
		{ ".csv", "text/csv" },
		{ ".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document" },
		{ ".gif", "image/gif" },
		{ ".html", "text/html" },
		{ ".jpeg", "image/jpeg" },
		{ ".jpg", "image/jpeg" },
		{ ".js", "text/javascript" },
		{ ".json", "application/json" },
		{ ".md", "text/markdown" },
		{ ".pdf", "application/pdf" },
		{ ".png", "image/png" },
		{ ".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation" },
		{ ".py", "text/x-python" },
		{ ".svg", "image/svg+xml" },
		{ ".txt", "text/plain" },
		{ ".webp", "image/webp" },
		{ ".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" },
		{ ".zip", "application/zip" },
	};
	const char *extension = strrchr(path, '.');
	for (size_t i = 0; extension && i < G_N_ELEMENTS(types); i++)
		if (g_ascii_strcasecmp(extension, types[i][0]) == 0)
			return types[i][1];
	return "application/octet-stream";
}

const char *image_type_of(const void *bytes, size_t size)
{
	static const struct {
		size_t offset;
		const char *mark;
		const char *type;
	} formats[] = {
		{ 0, "\x89PNG\r\n", "image/png" },
		{ 0, "\xff\xd8\xff", "image/jpeg" },
		{ 0, "GIF8", "image/gif" },
		{ 8, "WEBPVP8", "image/webp" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		size_t length = strlen(formats[i].mark);
		if (size >= formats[i].offset + length &&
		    memcmp((const char *)bytes + formats[i].offset, formats[i].mark, length) == 0)
			return formats[i].type;
	}
	return NULL;
}

json_t *resource_template(void)
{
	return json_pack("{ss ss ss}", "uriTemplate", SCHEME DEFAULT_SANDBOX_NAME "/workspace/{+path}",
			 "name", "workspace", "description", "A file in the sandbox's workspace");
}

json_t *resource_link(const struct sandbox *sandbox, const char *path, uint64_t size)
{
	bool is_default = g_strcmp0(sandbox_name(sandbox), DEFAULT_SANDBOX_NAME) == 0;
	g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
	g_autofree char *name = g_path_get_basename(path);
	return json_pack(
		"{ss so so ss sI}", "type", "resource_link", "uri",
		json_sprintf(SCHEME "%s%s", is_default ? DEFAULT_SANDBOX_NAME : sandbox_id(sandbox), escaped),
		"name", text_or_null(name), "mimeType", mime_type_of(path), "size",
		(json_int_t)MIN(size, INT64_MAX));
}

static json_t *describe_content(const char *uri, const char *path, GBytes *content)
{
	size_t size = 0;
	const char *bytes = g_bytes_get_data(content, &size) ?: "";
	bool is_text = size <= READ_MAX_TEXT_BYTES && g_utf8_validate_len(bytes, size, NULL);
	g_autofree char *blob = is_text ? NULL : g_base64_encode((const guchar *)bytes, size);
	return json_pack("{ss ss so}", "uri", uri, "mimeType", mime_type_of(path), is_text ? "text" : "blob",
			 is_text ? json_stringn(bytes, size) : json_string(blob));
}

char *resource_sandbox(const char *uri)
{
	const char *name = g_str_has_prefix(uri, SCHEME) ? uri + strlen(SCHEME) : NULL;
	return name ? g_strndup(name, strcspn(name, "/")) : NULL;
}

json_t *resource_read(const struct mcp_server *server, uint64_t tenant, const char *uri, struct error *error)
{
	const char *slash = g_str_has_prefix(uri, SCHEME) ? strchr(uri + strlen(SCHEME), '/') : NULL;
	g_autofree char *path = slash ? g_uri_unescape_string(slash, NULL) : NULL;
	if (!path) {
		error_set(error, ERROR_NOT_FOUND,
			  "no such resource; a file is " SCHEME DEFAULT_SANDBOX_NAME "/workspace/PATH");
		return NULL;
	}
	g_autofree char *name = resource_sandbox(uri);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (mcp_use_sandbox(server, tenant, name, &use, error) < 0)
		return NULL;
	g_autoptr(GBytes) content = files_read(&use.view, path, 0, READ_MAX_BYTES + 1, NULL, error);
	if (!content)
		return NULL;
	if (g_bytes_get_size(content) <= READ_MAX_BYTES)
		return describe_content(uri, path, content);
	error_set(error, ERROR_TOO_LARGE,
		  "%.300s is over %d MiB, the most that MCP clients take; split it first", path,
		  READ_MAX_BYTES >> 20);
	return NULL;
}
