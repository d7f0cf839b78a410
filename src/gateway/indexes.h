/*
 * The package indexes that the host's own pip, npm and apt use, with their logins and certificates. A script
 * in runtime/host asks each tool on first use, and the answer is cached for five minutes.
 */
#pragma once

#include "egress/gateway_protocol.h"

extern const char *const package_tool_names[PACKAGE_TOOL_COUNT];

/*
 * As the scripts print them: {"indexes": [{"url", "authorization", "scope", "suites"}], "ca_file", "ca"}.
 * The strings but for @url may be NULL.
 */
struct index {
	char *url;           /* ends with a slash, and holds no user name or password */
	char *authorization; /* a whole header */
	bool has_path_token; /* a part of its path looks like a secret */
	char *scope;         /* npm's, such as "@corp" */
	char *suites;        /* apt's: what follows the URL in a line of sources.list */
};

struct indexes {
	enum package_tool tool;
	struct index *items;
	size_t count;
	char *ca_file; /* NULL for the system's */
	int ca_fd;
	int64_t loaded_us;
};

static inline bool index_has_login(const struct index *index)
{
	return index->authorization || index->has_path_token;
}

/* Returns a reference to the tool's indexes, of which there is at least one; or NULL. Any thread may call. */
struct indexes *indexes_get(enum package_tool tool, struct error *error);
void indexes_unref(struct indexes *all);

typedef struct indexes indexes;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(indexes, indexes_unref)

/* The index on the same scheme, host and port as @url, preferring one that @url lies beneath; or NULL. */
const struct index *indexes_find(const struct indexes *all, GUri *url);

/* Resolves @reference against @base, which may be NULL. NULL unless the result is an HTTP or HTTPS URL. */
GUri *url_resolve(GUri *base, const char *reference);

/* The text of @url without credentials or fragment, for the caller to free. */
char *url_text(GUri *url);
