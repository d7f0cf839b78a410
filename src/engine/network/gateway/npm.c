/* A package's document, with its links rewritten, and its tarballs. */
#include <string.h>

#include "base/layout.h"
#include "engine/network/gateway/links.h"
#include "engine/network/gateway/packages.h"

#define WORD "[A-Za-z0-9][A-Za-z0-9._~+-]{0,213}"
#define SCOPED "(@" WORD "(/|%2[fF])[._-]*)?" WORD
#define DOCUMENT "^" SCOPED "$"
#define TARBALL "^" SCOPED "/-/" SCOPED "\\.tgz$"

#define ABBREVIATED "application/vnd.npm.install-v1+json"

enum {
	LONG_DOCUMENT_BYTES = 4 << 20
};

static bool matches(const char *pattern, const char *path)
{
	return g_regex_match_simple(pattern, path, G_REGEX_RAW, 0);
}

static const struct index *registry_for(const struct indexes *all, const char *path)
{
	g_autofree char *scope = g_strndup(path, strcspn(path, "/%"));
	const struct index *general = NULL;
	for (const struct index *index = all->items; index < all->items + all->count; index++) {
		if (g_strcmp0(index->scope, scope) == 0)
			return index;
		general = index->scope ? general : index;
	}
	return general;
}

/* A tarball in its usual place keeps a plain link, which still works from another client's lock file. */
static char *link_for(const struct indexes *all, const struct index *registry, GUri *url)
{
	g_autofree char *text = url_text(url);
	const char *path = g_str_has_prefix(text, registry->url) ? text + strlen(registry->url) : "";
	if (g_str_has_suffix(path, ".tgz") && strstr(path, "/-/") && registry_for(all, path) == registry)
		return g_strconcat(SANDBOX_PROXY_URL "/", path, NULL);
	return link_issue(TOOL_NPM, url);
}

static bool wants_abbreviated(const struct caller *caller)
{
	for (char **line = caller->lines + 1; *line; line++)
		if (header_value(*line, "Accept") && strstr(*line, ABBREVIATED))
			return true;
	return false;
}

/* JavaScript takes half of a surrogate pair, as in a description cut short; jansson does not. */
static void replace_lone_surrogates(GString *json)
{
	static const char pattern[] = "\\\\(?:ud[89ab]..\\\\ud[c-f]..|\\\\)(*SKIP)(*FAIL)|\\\\u\\Kd[89a-f]..";
	g_autoptr(GRegex) lone = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_regex_match_full(lone, json->str, (gssize)json->len, 0, 0, &match, NULL);
	for (int start; g_match_info_matches(match); g_match_info_next(match, NULL))
		if (g_match_info_fetch_pos(match, 0, &start, NULL))
			g_string_overwrite(json, (size_t)start, "fffd");
}

static char *rewrite_document(const struct indexes *all, const struct index *registry, struct page *page,
			      struct error *error)
{
	/* Parsed, a document takes many times its size, so the long ones of all sandboxes take turns. */
	static GMutex turn;
	g_autoptr(GMutexLocker) locked =
		page->text->len > LONG_DOCUMENT_BYTES ? g_mutex_locker_new(&turn) : NULL;
	replace_lone_surrogates(page->text);
	size_t size = page->text->len;
	const char *start = text_skip_bom(page->text->str, &size);
	g_autoptr(json_t) document = json_loadb(start, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
	json_t *versions = json_object_get(document, "versions");
	if (!versions) {
		error_set(
			error, document ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE,
			"%s did not answer with a package's JSON; check the settings of the host's own npm.",
			g_uri_get_host(page->url));
		return NULL;
	}

	const char *name;
	json_t *version;
	json_object_foreach(versions, name, version) {
		json_t *dist = json_object_get(version, "dist");
		const char *written = json_string_value(json_object_get(dist, "tarball"));
		g_autoptr(GUri) tarball = written ? url_resolve(page->url, written) : NULL;
		g_autofree char *link = tarball ? link_for(all, registry, tarball) : NULL;
		json_object_set_new(dist, "tarball", text_or_null(link));
	}
	char *text = json_dumps(document, JSON_COMPACT);
	if (!text)
		error_set(error, ERROR_TOO_LARGE, "The host ran out of memory for a package's document.");
	return text;
}

static int serve_document(struct caller *caller, const struct indexes *all, const struct index *registry,
			  const char *url, struct error *error)
{
	cleanup_page struct page page = { 0 };
	const char *accept = wants_abbreviated(caller) ? "Accept: " ABBREVIATED ", application/json; q=0.8"
						       : "Accept: application/json";
	if (fetch_page(caller, all, url, accept, &page, error) < 0)
		return -1;
	cleanup_free char *text = rewrite_document(all, registry, &page, error);
	if (!text)
		return -1;
	page_clear(&page);
	caller_reply(caller, 200, "application/json", text, strlen(text));
	return 0;
}

int npm_serve(struct caller *caller, const struct indexes *all, const char *path, struct error *error)
{
	const struct index *registry = registry_for(all, path);
	bool is_tarball = matches(TARBALL, path);
	if (!registry || !(is_tarball || matches(DOCUMENT, path)))
		return fail(error, ERROR_NOT_FOUND, "not a package");
	g_autofree char *url = g_strconcat(registry->url, path, NULL);
	return is_tarball ? fetch_file(caller, all, url, error)
			  : serve_document(caller, all, registry, url, error);
}
