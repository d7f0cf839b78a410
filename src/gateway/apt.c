/*
 * Serves the host's apt sources, each under /_apt/NUMBER/. Their files are signed, and refer to each other by
 * relative paths, so none is rewritten.
 */
#include <string.h>

#include "base/layout.h"
#include "gateway/name_budget.h"
#include "gateway/package_servers.h"

#define SEGMENT "[A-Za-z0-9_][A-Za-z0-9._+~:@-]*"
#define LISTS "(InRelease|Release(\\.gpg)?|Packages(\\.[a-z0-9]+)?|by-hash/" SEGMENT "/[0-9a-f]+)"
#define ARCHIVE_FILE "^(\\./)?(" SEGMENT "/)*(" LISTS "|" SEGMENT "\\.deb)\\z"
#define ARCHITECTURE "(all|amd64|arm64|armel|armhf|i386|ppc64el|riscv64|s390x)"
#define PACKAGES "Packages(\\.(xz|bz2|lzma|gz|lz4|zst))?"
#define RELEASE "(InRelease|Release(\\.gpg)?)"

enum {
	MAX_PATH_BYTES = 255
};

/* Leaves out sources whose login is withheld, since one refusal would fail the whole of `apt-get update`. */
static int list_sources(struct gateway_call *call, const struct indexes *all, struct error *error)
{
	g_autoptr(GString) list = g_string_new(NULL);
	for (size_t i = 0; i < all->count; i++)
		if (!login_is_withheld(call, &all->items[i]))
			g_string_append_printf(list, "deb " SANDBOX_PROXY_URL "/_apt/%zu %s\n", i,
					       all->items[i].suites);
	if (list->len == 0)
		return fail(error, ERROR_DENIED, LOGIN_WITHHELD);
	return send_page_part(call, "text/plain", list, true, error);
}

/* Whether @file is one of the lists that apt tries in turn for @source, most of which an archive lacks. */
static bool is_usual_list(const struct index *source, const char *file)
{
	g_autofree char *escaped = g_regex_escape_string(source->suites ?: "", -1);
	char *components = escaped;
	const char *suite = strsep(&components, " ");
	g_autofree char *pattern = components
					   ? g_strdup_printf("^dists/%s/(" RELEASE
							     "|(%s)/binary-" ARCHITECTURE "/" PACKAGES ")\\z",
							     suite, g_strdelimit(components, " ", '|'))
					   : g_strdup_printf("^(%s)?(" RELEASE "|" PACKAGES ")\\z", suite);
	return g_regex_match_simple(pattern, file, G_REGEX_RAW, 0);
}

int apt_serve(struct gateway_call *call, const struct indexes *all, const char *path, struct error *error)
{
	if (g_str_equal(path, "sources.list"))
		return list_sources(call, all, error);
	char *rest = NULL;
	guint64 number = g_ascii_strtoull(path, &rest, 10);
	g_autofree char *file = rest[0] == '/' ? g_uri_unescape_string(rest + 1, "/") : NULL;
	if (file && check_name_length(strlen(file), MAX_PATH_BYTES, error) < 0)
		return -1;
	if (number >= all->count || !file || !g_regex_match_simple(ARCHIVE_FILE, file, G_REGEX_RAW, 0))
		return fail(error, ERROR_NOT_FOUND, "not a file of an archive");

	/* Escaped anew, or the choice of which letters to escape in a real file's name could carry data. */
	g_autofree char *escaped = g_uri_escape_string(file, "/:@", FALSE);
	g_autofree char *url = g_strconcat(all->items[number].url, escaped, NULL);
	int status = fetch_file(call, all, url, error);
	/* apt's own probing for lists is not charged to the name budget. */
	for (size_t i = 0; i < all->count; i++)
		call->may_have_sent_name &= !is_usual_list(&all->items[i], file);
	return status;
}

char *apt_find_path(const char *url)
{
	static const char official_archives[] =
		"^http://((deb|security)\\.debian\\.org|(archive|security|ports)\\.ubuntu\\.com)(/[a-z-]+/)";
	if (!g_regex_match_simple("(/" LISTS "|\\.deb)\\z", url, G_REGEX_RAW, 0))
		return NULL;
	g_autoptr(GRegex) pattern = g_regex_new(official_archives, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_autofree char *archive =
		g_regex_match(pattern, url, 0, &match) ? g_match_info_fetch(match, 4) : NULL;
	g_autoptr(indexes) all = indexes_get(PACKAGE_TOOL_APT, &(struct error){ 0 });
	for (size_t i = 0; all && i < all->count; i++) {
		const char *source = all->items[i].url;
		if (g_str_has_prefix(url, source))
			return g_strdup_printf("/_apt/%zu/%s", i, url + strlen(source));
		if (archive && g_str_has_suffix(source, archive))
			return g_strdup_printf("/_apt/%zu/%s", i, strstr(url, archive) + strlen(archive));
	}
	return NULL;
}
