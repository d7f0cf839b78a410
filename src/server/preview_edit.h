/*
 * How a preview edits the requests and replies that it proxies. Each editor's context is a `struct preview`.
 */
#pragma once

#include "http/proxy.h"
#include "server/serving.h"

enum {
	LINK_OPENING_BYTES = 10
};

/* One request. Owns its strings. */
struct preview {
	const struct serving *serving;
	char *id;
	uint32_t port;
	char *token;
	char *host_token; /* as the address has it; or NULL */
	char *origin;
	char *prefix;                    /* "/preview/PORT-ID/TOKEN"; NULL for a preview by host name */
	char *target;                    /* as the sandbox is to see it */
	char recent[LINK_OPENING_BYTES]; /* the last bytes of the body so far */
};

/*
 * @list is NAME=VALUE items with @separator between them. Returns it without the items called @name, and adds
 * their values to @values unless that is NULL.
 */
char *list_without(const char *list, const char *separator, const char *name, GPtrArray *values);

header_editor preview_edit_request, preview_edit_reply;

/* For previews by path: puts the prefix into the links of HTML and CSS that start at the root. */
bool preview_edits_type(const char *type);
void preview_edit_body(void *context, const char *data, size_t size, GString *edited);
