/*
 * Serves pip's requests: one page for a project, which merges the files of every index as pip itself would,
 * and links to each by a sealed URL.
 */
#include <string.h>

#include "gateway/name_budget.h"
#include "gateway/package_servers.h"
#include "gateway/sealed_url.h"

#define ATTRIBUTES "(?:[^>\"']|\"[^\"]*+\"|'[^']*+')"
#define ANCHOR                                                                                               \
	"<a(\\s" ATTRIBUTES "*?)(?<=\\s)href\\s*=\\s*(?|\"([^\"]*)\"|'([^']*)'|([^\\s>]+))(" ATTRIBUTES "*+)>"
#define ENTITY "&(?:amp|#(x?)([0-9a-f]{1,6}));"

/* pip ignores any other link, such as those of a home page that an index gives for an unknown name. */
#define ARCHIVE "\\.(whl|zip|tar(\\.(gz|bz2|xz|lz|lzma))?|t[bglx]z)\\z"

#define HTML "text/html; charset=utf-8"

enum {
	ANCHOR_MAX_BYTES = 32 << 10,
	SEARCH_BYTES = 4 * ANCHOR_MAX_BYTES
};

/* The page that is being put together, and the index's page that is being read. */
struct listing {
	struct gateway_call *call;
	GRegex *anchors;
	GRegex *entities;
	GRegex *archives;
	GString *html;
	size_t file_count;

	struct sealed_url_source source;
	GUri *url;
	GString *unsearched;
};

static gboolean decode_entity(const GMatchInfo *match, GString *text, void *unused)
{
	(void)unused;
	g_autofree char *radix = g_match_info_fetch(match, 1);
	g_autofree char *digits = g_match_info_fetch(match, 2);
	bool is_number = digits && digits[0];
	g_string_append_unichar(text, is_number ? (gunichar)g_ascii_strtoull(digits, NULL, radix[0] ? 16 : 10)
						: '&');
	return FALSE;
}

static void add_anchor(struct listing *listing, const GMatchInfo *anchor)
{
	g_autofree char *written = g_match_info_fetch(anchor, 2);
	g_autofree char *href =
		g_regex_replace_eval(listing->entities, written, -1, 0, 0, decode_entity, NULL, NULL);
	g_autoptr(GUri) url = href ? url_resolve(listing->url, href) : NULL;
	bool is_archive = url && g_regex_match(listing->archives, g_uri_get_path(url), 0, NULL);
	g_autofree char *sealed = is_archive ? sealed_url_make(listing->source, url) : NULL;
	if (!sealed)
		return;
	g_autofree char *before = g_match_info_fetch(anchor, 1);
	g_autofree char *after = g_match_info_fetch(anchor, 3);
	g_autofree char *name = g_path_get_basename(g_uri_get_path(url));
	g_autofree char *safe_url = g_markup_escape_text(sealed, -1);
	g_autofree char *safe_name = g_markup_escape_text(name, -1);
	g_string_append_printf(listing->html, "<a%shref=\"%s\"%s>%s</a>\n", before, safe_url, after,
			       safe_name);
	listing->file_count++;
	listing->call->has_found_name = true;
}

/* Copies each whole anchor to the page, and keeps in @unsearched only what may be the start of another. */
static int add_anchors(struct listing *listing, struct error *error)
{
	GString *text = listing->unsearched;
	int end = 0;
	g_autoptr(GMatchInfo) match = NULL;
	g_regex_match_full(listing->anchors, text->str, (gssize)text->len, 0, 0, &match, NULL);
	for (; g_match_info_matches(match); g_match_info_next(match, NULL)) {
		add_anchor(listing, match);
		g_match_info_fetch_pos(match, 0, NULL, &end);
		if (send_page_part(listing->call, HTML, listing->html, false, error) < 0)
			return -1;
	}
	g_string_erase(text, 0, MAX(end, (gssize)text->len - ANCHOR_MAX_BYTES));
	return 0;
}

static int read_listing(void *context, GUri *url, const char *bytes, size_t size, struct error *error)
{
	struct listing *listing = context;
	listing->url = listing->url ?: g_uri_ref(url);
	g_string_append_len(listing->unsearched, bytes, (gssize)size);
	return listing->unsearched->len < SEARCH_BYTES ? 0 : add_anchors(listing, error);
}

static int add_index(struct listing *listing, const struct indexes *all, const struct index *index,
		     const char *name, struct error *error)
{
	g_autofree char *url = g_strconcat(index->url, name, "/", NULL);
	listing->source = sealed_url_source_of(listing->call, all, index);
	int status =
		fetch_page(listing->call, all, url, "Accept: application/vnd.pypi.simple.v1+html, text/html",
			   read_listing, listing, error);
	if (status == 0)
		status = add_anchors(listing, error);
	g_string_truncate(listing->unsearched, 0);
	g_clear_pointer(&listing->url, g_uri_unref);
	return status;
}

/*
 * Normalizes as in PEP 503. Otherwise the many spellings of a real project's name could carry data out
 * without being charged to the name budget.
 */
static char *normalized_name(const char *path)
{
	g_autofree char *name = g_strdelimit(g_ascii_strdown(path, (gssize)strlen(path) - 1), "._", '-');
	GString *single = g_string_new(name);
	while (g_string_replace(single, "--", "-", 0) > 0)
		continue;
	return g_string_free(single, FALSE);
}

int pip_serve(struct gateway_call *call, const struct indexes *all, const char *path, struct error *error)
{
	error_set(error, ERROR_NOT_FOUND, "no such project");
	if (!g_regex_match_simple("^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?/\\z", path, G_REGEX_RAW, 0))
		return -1;
	g_autofree char *name = normalized_name(path);
	if (check_name_length(strlen(name), MAX_NAME_BYTES, error) < 0)
		return -1;

	g_autoptr(GRegex) anchors = g_regex_new(ANCHOR, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GRegex) entities = g_regex_new(ENTITY, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GRegex) archives = g_regex_new(ARCHIVE, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GString) html = g_string_new("<!DOCTYPE html>\n<title>Links</title>\n");
	g_autoptr(GString) unsearched = g_string_new(NULL);
	struct listing listing = { call, anchors, entities, archives, html, .unsearched = unsearched };
	for (const struct index *index = all->items; index < all->items + all->count; index++) {
		struct error index_error;
		size_t count_before = listing.file_count;
		if (add_index(&listing, all, index, name, &index_error) == 0 ||
		    index_error.kind == ERROR_NOT_FOUND)
			continue;
		*error = index_error;
		/* Given only part of an index's list, pip would choose an older version, so fail instead. */
		if (listing.file_count > count_before || index_error.kind == ERROR_CANCELLED)
			return -1;
	}
	/* Some indexes answer for any name, with an empty list. */
	if (listing.file_count == 0)
		return -1;
	if (error->kind != ERROR_NOT_FOUND)
		gateway_client_send_hint(call->client, error->message, NULL);
	return send_page_part(call, HTML, html, true, error);
}
