/* One page for a project, with the files of every index, as pip itself would gather them. */
#include <string.h>

#include "engine/network/gateway/links.h"
#include "engine/network/gateway/packages.h"

#define ATTRIBUTES "(?:[^>\"']|\"[^\"]*+\"|'[^']*+')"
#define ANCHOR                                                                                               \
	"<a(\\s" ATTRIBUTES "*?)(?<=\\s)href\\s*=\\s*(?|\"([^\"]*)\"|'([^']*)'|([^\\s>]+))(" ATTRIBUTES "*+)>"
#define ENTITY "&(?:amp|#(x?)([0-9a-f]{1,6}));"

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

static void add_anchor(GString *html, const struct page *page, const GMatchInfo *anchor,
		       const GRegex *entities)
{
	g_autofree char *written = g_match_info_fetch(anchor, 2);
	g_autofree char *href = g_regex_replace_eval(entities, written, -1, 0, 0, decode_entity, NULL, NULL);
	g_autoptr(GUri) url = href ? url_resolve(page->url, href) : NULL;
	g_autofree char *link = url ? link_issue(TOOL_PIP, url) : NULL;
	if (!link)
		return;
	g_autofree char *before = g_match_info_fetch(anchor, 1);
	g_autofree char *after = g_match_info_fetch(anchor, 3);
	g_autofree char *name = g_path_get_basename(g_uri_get_path(url));
	g_autofree char *safe_link = g_markup_escape_text(link, -1);
	g_autofree char *safe_name = g_markup_escape_text(name, -1);
	g_string_append_printf(html, "<a%shref=\"%s\"%s>%s</a>\n", before, safe_link, after, safe_name);
}

static void add_anchors(GString *html, const struct page *page)
{
	g_autoptr(GRegex) anchors = g_regex_new(ANCHOR, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GRegex) entities = g_regex_new(ENTITY, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	g_regex_match_full(anchors, page->text->str, (gssize)page->text->len, 0, 0, &match, NULL);
	for (; g_match_info_matches(match); g_match_info_next(match, NULL))
		add_anchor(html, page, match, entities);
}

int pip_serve(struct caller *caller, const struct indexes *all, const char *path, struct error *error)
{
	error_set(error, ERROR_NOT_FOUND, "no such project");
	if (!g_regex_match_simple("^[A-Za-z0-9][A-Za-z0-9._-]{0,199}/$", path, G_REGEX_RAW, 0))
		return -1;

	bool found = false;
	g_autoptr(GString) html = g_string_new("<!DOCTYPE html>\n<title>Links</title>\n");
	for (const struct index *index = all->items; index < all->items + all->count; index++) {
		struct error miss;
		cleanup_page struct page page = { 0 };
		g_autofree char *url = g_strconcat(index->url, path, NULL);
		if (fetch_page(caller, all, url, "Accept: application/vnd.pypi.simple.v1+html, text/html",
			       &page, &miss) == 0) {
			add_anchors(html, &page);
			found = true;
		} else if (miss.kind != ERROR_NOT_FOUND) {
			*error = miss;
		}
	}
	if (!found)
		return -1;
	if (error->kind != ERROR_NOT_FOUND)
		lodger_hint(caller->lodger, error->message);
	caller_reply(caller, 200, "text/html; charset=utf-8", html->str, html->len);
	return 0;
}
