/*
 * The host's apt sources, by number. Their files are signed, and link by relative paths, so none is
 * rewritten.
 */
#include <string.h>

#include "base/layout.h"
#include "engine/network/gateway/packages.h"

#define STEP "[A-Za-z0-9_][A-Za-z0-9._+~:@-]*"
#define LISTS "(InRelease|Release(\\.gpg)?|Packages(\\.[a-z0-9]+)?|by-hash/" STEP "/[0-9a-f]+)"
#define ARCHIVE_FILE "^(\\./)?(" STEP "/)*(" LISTS "|" STEP "\\.deb)\\z"

static void list_sources(struct caller *caller, const struct indexes *all)
{
	g_autoptr(GString) list = g_string_new(NULL);
	for (size_t i = 0; i < all->count; i++)
		g_string_append_printf(list, "deb " SANDBOX_PROXY_URL "/_apt/%zu %s\n", i,
				       all->items[i].suites);
	caller_reply(caller, 200, "text/plain", list->str, list->len);
}

int apt_serve(struct caller *caller, const struct indexes *all, const char *path, struct error *error)
{
	if (g_str_equal(path, "sources.list")) {
		list_sources(caller, all);
		return 0;
	}
	char *rest = NULL;
	guint64 number = g_ascii_strtoull(path, &rest, 10);
	g_autofree char *file = rest[0] == '/' ? g_uri_unescape_string(rest + 1, "/") : NULL;
	if (number >= all->count || !file || !g_regex_match_simple(ARCHIVE_FILE, file, G_REGEX_RAW, 0))
		return fail(error, ERROR_NOT_FOUND, "not a file of an archive");
	g_autofree char *url = g_strconcat(all->items[number].url, rest + 1, NULL);
	return fetch_file(caller, all, url, error);
}

char *apt_find_path(const char *url)
{
	static const char own_archives[] =
		"^http://((deb|security)\\.debian\\.org|(archive|security|ports)\\.ubuntu\\.com)(/[a-z-]+/)";
	if (!g_regex_match_simple("(/" LISTS "|\\.deb)\\z", url, G_REGEX_RAW, 0))
		return NULL;
	g_autoptr(GRegex) pattern = g_regex_new(own_archives, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_autofree char *archive =
		g_regex_match(pattern, url, 0, &match) ? g_match_info_fetch(match, 4) : NULL;
	g_autoptr(indexes) all = indexes_of(TOOL_APT, &(struct error){ 0 });
	for (size_t i = 0; all && i < all->count; i++) {
		const char *source = all->items[i].url;
		if (g_str_has_prefix(url, source))
			return g_strdup_printf("/_apt/%zu/%s", i, url + strlen(source));
		if (archive && g_str_has_suffix(source, archive))
			return g_strdup_printf("/_apt/%zu/%s", i, strstr(url, archive) + strlen(archive));
	}
	return NULL;
}
