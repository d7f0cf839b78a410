#include "server/preview_edit.h"

#include "base/cleanup.h"

char *list_without(const char *list, const char *separator, const char *name, GPtrArray *values)
{
	g_auto(GStrv) items = g_strsplit(list, separator, -1);
	g_autoptr(GPtrArray) kept = g_ptr_array_new();
	for (char **item = items; *item; item++) {
		const char *start = *item + strspn(*item, " "), *equals = strchrnul(start, '=');
		if ((size_t)(equals - start) != strlen(name) ||
		    g_ascii_strncasecmp(start, name, strlen(name)) != 0)
			g_ptr_array_add(kept, *item);
		else if (values && *equals)
			g_ptr_array_add(values, g_strdup(equals + 1));
	}
	g_ptr_array_add(kept, NULL);
	return g_strchug(g_strjoinv(separator, (char **)kept->pdata));
}

static bool is_named(const char *name, const char *wanted)
{
	return g_ascii_strcasecmp(name, wanted) == 0;
}

/* An application's own credentials travel in the same headers as the API's, and do go through. */
static bool holds_secret(const struct preview *preview, const char *name, const char *value)
{
	static const char *const key_headers[] = { "Authorization", "X-API-Key", "X-Access-Token", NULL };
	if (header_is_among(name, key_headers)) {
		const char *space = strrchr(value, ' ');
		if (keys_check(preview->serving->config.keys, space ? space + 1 : value))
			return true;
	}
	if (is_named(name, "Referer") &&
	    (strstr(value, PREVIEW_QUERY_NAME "=") || (preview->prefix && strstr(value, PREVIEW_PATH))))
		return true;
	return header_is_among(name, preview_header_names) || strstr(value, preview->token);
}

char *preview_edit_request(void *context, const char *name, const char *value)
{
	/*
	 * In a preview by path, the cookies are those of the API's host; and links cannot be edited in a
	 * compressed page.
	 */
	static const char *const dropped_by_path[] = { "Cookie", "Accept-Encoding", NULL };
	const struct preview *preview = context;
	if (is_named(name, "X-Forwarded-Proto") ||
	    (preview->prefix && header_is_among(name, dropped_by_path)))
		return NULL;
	if (preview->prefix && is_named(name, "Origin") && g_str_equal(value, "null"))
		return g_strdup(preview->origin);

	bool is_cookie = is_named(name, "Cookie");
	g_autofree char *edited =
		is_cookie ? list_without(value, ";", PREVIEW_COOKIE_NAME, NULL) : g_strdup(value);
	return (is_cookie && !*edited) || holds_secret(preview, name, edited) ? NULL
									      : g_steal_pointer(&edited);
}

static char *prefix_location(const struct preview *preview, const char *location)
{
	const char *own = strstr(preview->origin, "://"), *given = strstr(location, "://");
	bool absolute = given && g_str_has_prefix(location, "http") && g_str_has_prefix(given, own);
	const char *path = absolute ? given + strlen(own) : location;
	return path[0] == '/' && path[1] != '/' ? g_strconcat(preview->prefix, path, NULL)
						: g_strdup(location);
}

/* Without a Domain, a cookie belongs to this preview alone. */
static char *confine_cookie(const char *cookie)
{
	static const char domain[] = "(?i);\\s*domain\\s*=[^;]*";
	/* A browser trims the name, and sends back a cookie that has none as its value alone. */
	if (g_regex_match_simple("^[\\s=]*" PREVIEW_COOKIE_NAME "\\s*=", cookie, G_REGEX_RAW, 0))
		return NULL;
	g_autoptr(GRegex) regex = g_regex_new(domain, G_REGEX_RAW, 0, NULL);
	return g_regex_replace_literal(regex, cookie, -1, 0, "", 0, NULL);
}

char *preview_edit_reply(void *context, const char *name, const char *value)
{
	/* These headers instruct a proxy in front of us, or reach past the preview's own origin. */
	static const char *const dropped[] = { "X-Accel-Redirect", "X-Sendfile", "Clear-Site-Data", NULL };
	/* These headers would be remembered for the API's origin, or clash with ours. */
	static const char *const dropped_by_path[] = {
		"Set-Cookie",
		"Set-Cookie2",
		"Service-Worker-Allowed",
		"Strict-Transport-Security",
		"Alt-Svc",
		"NEL",
		"Report-To",
		"Accept-CH",
		"Set-Login",
		"WWW-Authenticate",
		"Access-Control-Allow-Origin",
		"Access-Control-Allow-Credentials",
		NULL,
	};
	const struct preview *preview = context;
	if (header_is_among(name, dropped) || (preview->prefix && header_is_among(name, dropped_by_path)))
		return NULL;
	if (preview->prefix && is_named(name, "Location"))
		return prefix_location(preview, value);
	return is_named(name, "Set-Cookie") ? confine_cookie(value) : g_strdup(value);
}

bool preview_edits_type(const char *type)
{
	return g_ascii_strncasecmp(type, "text/html", strlen("text/html")) == 0 ||
	       g_ascii_strncasecmp(type, "text/css", strlen("text/css")) == 0;
}

/* Whether @recent, which ends in a slash, ends with the start of a link. */
static bool opens_link(const char *recent)
{
	static const char *const openings[] = { "src=", "href=", "action=", "url(" };
	const char *end = recent + LINK_OPENING_BYTES - 1;
	if (end[-1] == '"' || end[-1] == '\'')
		end--;
	else if (end[-1] != '(')
		return false;
	for (size_t i = 0; i < LENGTH(openings); i++)
		if (strncmp(end - strlen(openings[i]), openings[i], strlen(openings[i])) == 0)
			return true;
	return false;
}

/*
 * The prefix goes in after the link's slash, once the next byte shows that no host follows, so no bytes are
 * held back between chunks.
 */
void preview_edit_body(void *context, const char *data, size_t size, GString *edited)
{
	struct preview *preview = context;
	char *last = &preview->recent[LINK_OPENING_BYTES - 1];
	for (size_t i = 0; i < size; i++) {
		if (*last == '/' && data[i] != '/' && opens_link(preview->recent))
			g_string_append_printf(edited, "%s/", preview->prefix + 1);
		g_string_append_c(edited, data[i]);
		memmove(preview->recent, preview->recent + 1, LINK_OPENING_BYTES - 1);
		*last = data[i];
	}
}
