#include "api/dashboard/door.h"

#include <string.h>

#include "base/asset.h"

extern const struct asset dashboard_files[];
extern const size_t dashboard_file_count;

static const struct http_field headers[] = {
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
	  "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" },
	{ "Cross-Origin-Opener-Policy", "same-origin" },
	{ "Referrer-Policy", "no-referrer" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "Cache-Control", "no-cache" },
};

static const char *content_type_of(const char *path)
{
	static const struct http_field types[] = {
		{ ".html", "text/html; charset=utf-8" },
		{ ".css", "text/css; charset=utf-8" },
		{ ".js", "text/javascript; charset=utf-8" },
		{ ".svg", "image/svg+xml" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		if (g_str_has_suffix(path, types[i].name))
			return types[i].value;
	return NULL;
}

static int route_file(struct http_call *call, struct error *error)
{
	const char *path = http_param(call, "file") ?: "index.html";
	const struct asset *file = dashboard_files;
	while (file < dashboard_files + dashboard_file_count && strcmp(file->path, path) != 0)
		file++;
	if (file == dashboard_files + dashboard_file_count)
		return fail(error, ERROR_NOT_FOUND, "the dashboard has no such file");

	for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
		if (http_reply_header(call, headers[i].name, headers[i].value, error) < 0)
			return -1;
	return http_reply(call, 200, content_type_of(path), file->start, (size_t)(file->end - file->start));
}

static const struct http_route routes[] = {
	{ "GET", "/", route_file },
	{ "GET", "/dashboard/{file}", route_file },
	{ 0 },
};

const struct http_door dashboard_door = { .routes = routes };
