/* A sandbox's files as MCP resources: sandlot://SANDBOX/PATH. */
#pragma once

#include "api/mcp/mcp.h"

json_t *resource_template(void);

/* A `resource_link` block. @path is absolute. */
json_t *resource_link(const struct sandbox *sandbox, const char *path, uint64_t size);

/* One item of a `resources/read` result, or NULL. */
json_t *resource_read(const struct mcp_server *server, uint64_t tenant, const char *uri, struct error *error);

/* The MIME type, judged by the file name's extension. */
const char *mime_type_of(const char *path);

/* The MIME type, judged by the first bytes, if it is an image format that models can see; else NULL. */
const char *image_type_of(const void *bytes, size_t size);

/* The id or name of the sandbox in @uri, which the caller frees; or NULL. */
char *resource_sandbox(const char *uri);
