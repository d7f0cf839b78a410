/* Serves npm's requests: a package's JSON document, with its tarball URLs rewritten, and the tarballs. */
#include <string.h>

#include "base/layout.h"
#include "gateway/name_budget.h"
#include "gateway/npm_document.h"
#include "gateway/package_servers.h"
#include "gateway/sealed_url.h"

#define WORD "[A-Za-z0-9][A-Za-z0-9._~+-]*"
#define NAME "(?:(?<scope>@" WORD ")(?:/|%2[fF])(?<name>[._-]*" WORD ")|(?<name>" WORD "))"
#define VERSION "[0-9][A-Za-z0-9.+-]{0,99}"
#define TARBALL "(?<tarball>/-/(?:\\k<scope>/)?\\k<name>-" VERSION "\\.tgz)"

#define ABBREVIATED "application/vnd.npm.install-v1+json"
#define JSON "application/json"

/* A package's document that is being passed on. */
struct document_transfer {
	struct gateway_call *call;
	const struct indexes *all;
	const struct index *registry;
	const GRegex *paths;
	GUri *url; /* borrowed, for the length of one piece */
	struct npm_document document;
};

static char *part_of(const GMatchInfo *path, const char *part)
{
	return g_match_info_fetch_named(path, part) ?: g_strdup("");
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

/*
 * A tarball in its usual place gets a plain URL, not a sealed one, since a plain URL still works when it
 * comes from a lock file that was written elsewhere.
 */
static char *rewrite_tarball_url(void *context, const char *tarball)
{
	const struct document_transfer *transfer = context;
	const struct index *registry = transfer->registry;
	g_autoptr(GUri) url = url_resolve(transfer->url, tarball);
	if (!url)
		return NULL;
	g_autofree char *text = url_text(url);
	const char *path = g_str_has_prefix(text, registry->url) ? text + strlen(registry->url) : "";
	if (strstr(path, "/-/") && g_regex_match(transfer->paths, path, 0, NULL) &&
	    registry_for(transfer->all, path) == registry)
		return g_strconcat(SANDBOX_PROXY_URL "/", path, NULL);
	return sealed_url_make(sealed_url_source_of(transfer->call, transfer->all, registry), url);
}

static bool wants_abbreviated(const struct gateway_call *call)
{
	for (char **line = call->lines + 1; *line; line++)
		if (header_value(*line, "Accept") && strstr(*line, ABBREVIATED))
			return true;
	return false;
}

static int refuse_document(struct error *error)
{
	return fail(
		error, ERROR_UNAVAILABLE,
		"The registry did not answer with a package's JSON; check the settings of the host's own npm.");
}

static int read_document(void *context, GUri *url, const char *bytes, size_t size, struct error *error)
{
	struct document_transfer *transfer = context;
	transfer->url = url;
	if (!npm_document_add(&transfer->document, bytes, size))
		return refuse_document(error);
	transfer->call->has_found_name = transfer->document.has_versions;
	return send_page_part(transfer->call, JSON, transfer->document.output, false, error);
}

static int serve_document(struct document_transfer *transfer, const char *url, struct error *error)
{
	struct gateway_call *call = transfer->call;
	g_autoptr(GString) output = g_string_new(NULL);
	transfer->document = (struct npm_document){ output, rewrite_tarball_url, transfer };
	const char *accept =
		wants_abbreviated(call) ? "Accept: " ABBREVIATED ", " JSON "; q=0.8" : "Accept: " JSON;
	if (fetch_page(call, transfer->all, url, accept, read_document, transfer, error) < 0)
		return -1;
	if (!npm_document_is_whole(&transfer->document))
		return refuse_document(error);
	if (!transfer->document.has_versions && !call->replying)
		return fail(error, ERROR_NOT_FOUND, "the package has been unpublished");
	return send_page_part(call, JSON, output, true, error);
}

int npm_serve(struct gateway_call *call, const struct indexes *all, const char *path, struct error *error)
{
	g_autoptr(GRegex) paths =
		g_regex_new("^" NAME TARBALL "?\\z", G_REGEX_RAW | G_REGEX_DUPNAMES, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	const struct index *registry = registry_for(all, path);
	if (!registry || !g_regex_match(paths, path, 0, &match))
		return fail(error, ERROR_NOT_FOUND, "not a package");
	g_autofree char *scope = part_of(match, "scope");
	g_autofree char *name = part_of(match, "name");
	g_autofree char *tarball = part_of(match, "tarball");
	if (check_name_length(strlen(scope) + strlen(name), MAX_NAME_BYTES, error) < 0)
		return -1;

	/* The URL is spelled in one way, whatever the sandbox wrote, so that the spelling carries no data. */
	const char *slash = tarball[0] ? "/" : "%2F";
	g_autofree char *url = g_strconcat(registry->url, scope, scope[0] ? slash : "", name, tarball, NULL);
	int status = tarball[0] ? fetch_file(call, all, url, error)
				: serve_document(&(struct document_transfer){ call, all, registry, paths },
						 url, error);
	/* Without a login, registries say that a private package does not exist. */
	if (status < 0 && error->kind == ERROR_NOT_FOUND && login_is_withheld(call, registry))
		gateway_client_send_hint(call->client,
					 "The registry has no such public package. " LOGIN_WITHHELD, NULL);
	return status;
}
