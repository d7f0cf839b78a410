#include "gateway/indexes.h"

#include <string.h>
#include <sys/mman.h>

#include "base/assets.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "util/text.h"

/* Tokens expire, and the host's settings can change while a server runs. */
#define CACHE_US (300 * (int64_t)G_USEC_PER_SEC)

const char *const package_tool_names[PACKAGE_TOOL_COUNT] = { "pip", "npm", "apt" };

static const struct {
	const char *interpreter;
	const char *flag;
	const char *script;
} query_scripts[PACKAGE_TOOL_COUNT] = {
	[PACKAGE_TOOL_PIP] = { "python3", "-c", HOST_ASSETS "pip_indexes.py" },
	[PACKAGE_TOOL_NPM] = { "node", "-e", HOST_ASSETS "npm_indexes.js" },
	[PACKAGE_TOOL_APT] = { "python3", "-c", HOST_ASSETS "apt_indexes.py" },
};

GUri *url_resolve(GUri *base, const char *reference)
{
	g_autoptr(GUri) url =
		g_uri_parse_relative(base, reference, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, NULL);
	const char *scheme = url ? g_uri_get_scheme(url) : "";
	bool is_http = g_str_equal(scheme, "http") || g_str_equal(scheme, "https");
	return is_http && g_uri_get_host(url) ? g_steal_pointer(&url) : NULL;
}

static unsigned url_port(GUri *url)
{
	int port = g_uri_get_port(url);
	if (port > 0)
		return (unsigned)port;
	return g_str_equal(g_uri_get_scheme(url), "https") ? 443 : 80;
}

char *url_text(GUri *url)
{
	return g_uri_to_string_partial(url, G_URI_HIDE_USERINFO | G_URI_HIDE_FRAGMENT);
}

const struct index *indexes_find(const struct indexes *all, GUri *url)
{
	const struct index *best = NULL;
	size_t best_length = 0;
	for (const struct index *index = all->items; index < all->items + all->count; index++) {
		g_autoptr(GUri) index_url = url_resolve(NULL, index->url);
		if (!g_str_equal(g_uri_get_scheme(index_url), g_uri_get_scheme(url)) ||
		    url_port(index_url) != url_port(url) ||
		    g_ascii_strcasecmp(g_uri_get_host(index_url), g_uri_get_host(url)) != 0)
			continue;
		const char *path = g_uri_get_path(index_url);
		size_t length = g_str_has_prefix(g_uri_get_path(url), path) ? strlen(path) : 0;
		if (!best || length > best_length) {
			best = index;
			best_length = length;
		}
	}
	return best;
}

static void indexes_clear(void *data)
{
	struct indexes *all = data;
	for (struct index *index = all->items; index < all->items + all->count; index++) {
		g_free(index->url);
		g_free(index->authorization);
		g_free(index->scope);
		g_free(index->suites);
	}
	g_free(all->items);
	g_free(all->ca_file);
	close_fd(&all->ca_fd);
}

void indexes_unref(struct indexes *all)
{
	g_atomic_rc_box_release_full(all, indexes_clear);
}

static const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static char *authorization_of(GUri *url, const char *given)
{
	if (!g_uri_get_userinfo(url))
		return given ? g_strconcat("Authorization: ", given, NULL) : NULL;
	g_autofree char *user = g_uri_unescape_string(g_uri_get_userinfo(url), NULL) ?: g_strdup("");
	g_autofree char *pair = g_strconcat(user, strchr(g_uri_get_userinfo(url), ':') ? "" : ":", NULL);
	g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
	return g_strconcat("Authorization: Basic ", encoded, NULL);
}

/* Some services put a token in the path, where only its random look distinguishes it from a name. */
static bool has_path_token(GUri *url)
{
	static const char mixed_case[] = "/(?=[^/]*[a-z])(?=[^/]*[A-Z])[^/]{16}";
	static const char hex_or_uuid[] = "(?i)[0-9a-f]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}";
	static const char letters_and_digits[] = "(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{16}";
	g_autofree char *pattern = g_strjoin("|", mixed_case, letters_and_digits, hex_or_uuid, NULL);
	return g_regex_match_simple(pattern, g_uri_get_path(url), G_REGEX_RAW, 0);
}

static void add_index(struct indexes *all, const json_t *entry)
{
	g_autoptr(GUri) url = url_resolve(NULL, string_at(entry, "url") ?: "");
	if (!url)
		return;
	g_autofree char *text = url_text(url);
	all->items[all->count++] = (struct index){
		.url = g_strconcat(text, g_str_has_suffix(text, "/") ? "" : "/", NULL),
		.authorization = authorization_of(url, string_at(entry, "authorization")),
		.has_path_token = has_path_token(url),
		.scope = g_strdup(string_at(entry, "scope")),
		.suites = g_strdup(string_at(entry, "suites")),
	};
}

static int set_certificates(struct indexes *all, const json_t *answer, struct error *error)
{
	const char *certificates = string_at(answer, "ca");
	if (!certificates) {
		all->ca_file = g_strdup(string_at(answer, "ca_file"));
		return 0;
	}
	all->ca_fd = memfd_create("certificates", MFD_CLOEXEC);
	if (all->ca_fd < 0 || write_all(all->ca_fd, certificates, strlen(certificates)) < 0)
		return fail_errno(error, "keep the certificates");
	all->ca_file = g_strdup_printf("/proc/self/fd/%d", all->ca_fd);
	return 0;
}

/* The script's stderr may quote a secret, so it is discarded. */
static json_t *run_query_script(enum package_tool tool, const char *folder)
{
	g_autofree char *interpreter = g_strconcat(folder, query_scripts[tool].interpreter, NULL);
	g_autofree char *script = NULL;
	for (const struct asset *asset = assets; !script && asset < assets + asset_count; asset++)
		if (g_str_equal(asset->path, query_scripts[tool].script))
			script = g_strndup(asset->start, (size_t)(asset->end - asset->start));
	const char *argv[] = { "timeout", "--foreground", "60", interpreter, query_scripts[tool].flag, script,
			       NULL };
	g_autofree char *printed = NULL;
	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
			  NULL, &printed, NULL, NULL, NULL))
		return NULL;
	return json_loads(printed, 0, NULL);
}

static struct indexes *load_indexes(enum package_tool tool, struct error *error)
{
	/* The first interpreter on the PATH may be that of a virtual environment without pip. */
	g_autoptr(json_t) answer = run_query_script(tool, "") ?: run_query_script(tool, "/usr/bin/");
	const json_t *entries = json_object_get(answer, "indexes");
	g_autoptr(indexes) all = g_atomic_rc_box_new(struct indexes);
	*all = (struct indexes){ .tool = tool,
				 .items = g_new(struct index, json_array_size(entries) + 1),
				 .ca_fd = -1,
				 .loaded_us = clock_now_us() };
	for (size_t i = 0; i < json_array_size(entries); i++)
		add_index(all, json_array_get(entries, i));
	if (all->count > 0)
		return set_certificates(all, answer, error) < 0 ? NULL : g_steal_pointer(&all);
	error_set(error, ERROR_UNAVAILABLE, "the host's %s %s", package_tool_names[tool],
		  answer ? "has no HTTP index configured" : "is not installed, or cannot read its settings");
	return NULL;
}

struct indexes *indexes_get(enum package_tool tool, struct error *error)
{
	static GMutex locks[PACKAGE_TOOL_COUNT];
	static struct indexes *cached[PACKAGE_TOOL_COUNT];
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&locks[tool]);
	if (cached[tool] && clock_now_us() - cached[tool]->loaded_us > CACHE_US)
		indexes_unref(g_steal_pointer(&cached[tool]));
	if (!cached[tool])
		cached[tool] = load_indexes(tool, error);
	return cached[tool] ? g_atomic_rc_box_acquire(cached[tool]) : NULL;
}
