#include "server/preview.h"

#include "base/cleanup.h"
#include "sandbox/services/port.h"
#include "server/preview_edit.h"

/* Without allow-same-origin, so the page can read nothing of the API's origin. */
#define CONFINEMENT "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

enum {
	MAX_REQUESTS = 256 /* at once for one sandbox, so that it cannot use up the connections */
};

static void preview_clear(struct preview *preview)
{
	g_free(preview->id);
	g_free(preview->token);
	g_free(preview->host_token);
	g_free(preview->origin);
	g_free(preview->prefix);
	g_free(preview->target);
}

/* The length of the PORT-ID that @text starts with, or 0. */
static size_t name_length(const char *text)
{
	size_t digits = strspn(text, G_CSET_DIGITS);
	if (digits == 0 || digits > strlen("65535") || text[digits] != '-')
		return 0;
	size_t letters = strspn(text + digits + 1, G_CSET_a_2_z G_CSET_DIGITS);
	return letters ? digits + 1 + letters : 0;
}

static void read_port_and_id(struct preview *preview, const char *text)
{
	const char *start = strchr(text, '-') + 1;
	g_autofree char *id = g_strndup(start, text + name_length(text) - start);
	preview->port = g_ascii_strtoull(text, NULL, 10);
	preview->id = id_without_host_token(id);
	if (id[strlen(preview->id)])
		preview->host_token = g_strdup(id + strlen(preview->id) + strlen(PREVIEW_HOST_TOKEN_MARK));
}

static bool is_preview_domain(const struct serving *serving, const char *name)
{
	return g_str_equal(name, "localhost") ||
	       g_ascii_strcasecmp(name, serving->config.preview_domain ?: "localhost") == 0;
}

/* The length of the host token's label that @name, which follows "PORT-ID.", starts with; or 0. */
static size_t host_token_length(const struct serving *serving, const char *name)
{
	size_t length = strspn(name, "0123456789abcdef");
	return length == PREVIEW_TOKEN_DIGITS && name[length] == '.' &&
			       is_preview_domain(serving, name + length + 1)
		       ? length
		       : 0;
}

static bool is_preview_host(const struct serving *serving, const char *host)
{
	const char *dot = host + name_length(host);
	return dot > host && *dot == '.' &&
	       (is_preview_domain(serving, dot + 1) || host_token_length(serving, dot + 1));
}

static void read_host(struct preview *preview, const char *host)
{
	const char *rest = host + name_length(host) + 1;
	size_t length = host_token_length(preview->serving, rest);
	read_port_and_id(preview, host);
	if (length && !preview->host_token)
		preview->host_token = g_strndup(rest, length);
}

static bool claims_request(void *serving, const char *host, const char *target)
{
	return is_preview_host(serving, host) || g_str_has_prefix(target, PREVIEW_PATH);
}

static int fail_token(struct http_call *call, struct error *error)
{
	error_set(error, ERROR_DENIED,
		  "this preview needs its token, which is missing, wrong or expired: "
		  "GET /v1/sandboxes/{id}/previews/{port} gives an address that has one");
	return http_fail_with(call, 401);
}

static bool try_token(struct preview *preview, const char *token)
{
	if (!token || !preview_token_opens(preview->serving, token, preview->id, preview->port))
		return false;
	preview->token = g_strdup(token);
	return true;
}

static bool try_tokens(struct preview *preview, const GPtrArray *tokens)
{
	for (unsigned i = 0; i < tokens->len; i++)
		if (try_token(preview, tokens->pdata[i]))
			return true;
	return false;
}

static bool try_headers(const struct http_call *call, struct preview *preview)
{
	for (const char *const *name = preview_header_names; *name; name++)
		if (try_token(preview, http_header(call, *name)))
			return true;
	return false;
}

static bool try_as_public(struct preview *preview)
{
	cleanup_sandbox struct sandbox *sandbox = registry_find(preview->serving->config.registry, TENANT_ANY,
								preview->id, &(struct error){ 0 });
	if (!sandbox)
		return false;
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	g_autofree char *host_token = preview_host_token(preview->serving, preview->id);
	if (!spec.public ||
	    (preview_needs_host_token(&spec) && !tokens_match(preview->host_token, host_token)))
		return false;
	preview->token = preview_token(preview->serving, preview->id, preview->port, 0);
	return true;
}

static int forward_to_port(struct http_call *call, struct preview *preview, struct box *box,
			   struct error *error)
{
	cleanup_fd int fd = port_connect(box, preview->port, http_hangup_fd(call), error);
	if (fd < 0)
		return error->kind == ERROR_NOT_FOUND ? http_fail_with(call, 502) : -1;
	const struct http_proxy proxy = {
		.server.fd = fd,
		.target = preview->target,
		.added = g_str_has_prefix(preview->origin, "https") ? "X-Forwarded-Proto: https\r\n" : "",
		.edit_request = preview_edit_request,
		.edit_reply = preview_edit_reply,
		.edits_type = preview->prefix ? preview_edits_type : NULL,
		.edit_body = preview_edit_body,
		.context = preview,
	};
	return http_proxy(call, &proxy, error);
}

static void *counter_create(void)
{
	return g_new0(atomic_int, 1);
}

static int forward_to_sandbox(struct http_call *call, struct preview *preview, struct error *error)
{
	static const struct instance_data_kind request_counter = { counter_create, g_free };
	cleanup_sandbox struct sandbox *sandbox =
		registry_find(preview->serving->config.registry, TENANT_ANY, preview->id, error);
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	if (!sandbox || sandbox_use_begin(&use, sandbox, error) < 0)
		return -1;

	atomic_int *requests = instance_data_get(&use, &request_counter);
	int status = atomic_fetch_add(requests, 1) < MAX_REQUESTS
			     ? forward_to_port(call, preview, use.view.box, error)
			     : fail(error, ERROR_BUSY, "this sandbox's previews have %d requests under way",
				    MAX_REQUESTS);
	atomic_fetch_sub(requests, 1);
	return status;
}

static int redirect(struct http_call *call, const char *base, const char *rest, struct error *error)
{
	g_autofree char *location = g_strconcat(base, rest, NULL);
	return http_reply_header(call, "Location", location, error) < 0
		       ? -1
		       : http_reply(call, 307, NULL, NULL, 0);
}

static char *target_without_tokens(const char *target, GPtrArray *tokens)
{
	const char *mark = strchr(target, '?');
	g_autofree char *rest = mark ? list_without(mark + 1, "&", PREVIEW_QUERY_NAME, tokens) : NULL;
	g_autofree char *query = rest ? list_without(rest, "&", PREVIEW_DAYTONA_QUERY_NAME, tokens) : NULL;
	if (tokens->len == 0)
		return g_strdup(target);
	return g_strdup_printf("%.*s%s%s", (int)(mark - target), target, query && *query ? "?" : "", query);
}

/*
 * A token in the address becomes a cookie, for the page's own requests. A browser is redirected, which takes
 * the token out of its address bar.
 */
static int set_cookie_and_serve(struct http_call *call, struct preview *preview, struct error *error)
{
	g_autofree char *cookie =
		g_strconcat(PREVIEW_COOKIE_NAME "=", preview->token, "; Path=/; HttpOnly; SameSite=Lax",
			    g_str_has_prefix(preview->origin, "https") ? "; Secure" : "", NULL);
	if (http_reply_header(call, "Set-Cookie", cookie, error) < 0)
		return -1;
	if (g_strcmp0(http_header(call, "Sec-Fetch-Dest"), "document") == 0 &&
	    g_str_equal(http_method(call), "GET"))
		return redirect(call, preview->origin, preview->target, error);
	return forward_to_sandbox(call, preview, error);
}

/*
 * A browser also attaches the cookie to what other pages send, such as other previews under the same domain.
 */
static bool is_cross_origin(const struct http_call *call)
{
	const char *origin = http_header(call, "Origin"), *separator = origin ? strstr(origin, "://") : NULL;
	return origin &&
	       (!separator || g_ascii_strcasecmp(separator + strlen("://"), http_header(call, "Host")) != 0);
}

static int serve_by_host(struct http_call *call, struct preview *preview, struct error *error)
{
	g_autoptr(GPtrArray) in_query = g_ptr_array_new_with_free_func(g_free);
	preview->target = target_without_tokens(http_target(call), in_query);
	if (try_tokens(preview, in_query))
		return set_cookie_and_serve(call, preview, error);
	if (try_headers(call, preview) || try_as_public(preview))
		return forward_to_sandbox(call, preview, error);

	g_autoptr(GPtrArray) in_cookies = g_ptr_array_new_with_free_func(g_free);
	g_free(list_without(http_header(call, "Cookie") ?: "", ";", PREVIEW_COOKIE_NAME, in_cookies));
	if (!try_tokens(preview, in_cookies))
		return fail_token(call, error);
	if (is_cross_origin(call))
		return fail(error, ERROR_DENIED,
			    "a page of another origin must send this preview's token itself");
	return forward_to_sandbox(call, preview, error);
}

/* To a confined page its own server is another origin. The token in the address is what keeps others out. */
static int answer_preflight(struct http_call *call, struct error *error)
{
	const char *headers = http_header(call, "Access-Control-Request-Headers");
	if (headers && *headers &&
	    http_reply_header(call, "Access-Control-Allow-Headers", headers, error) < 0)
		return -1;
	return http_reply_header(call, "Access-Control-Allow-Methods", "*", error);
}

static int serve_by_path(struct http_call *call, struct preview *preview, struct error *error)
{
	const char *target = http_target(call), *name = target + strlen(PREVIEW_PATH),
		   *slash = name + name_length(name);
	if (http_reply_header(call, "Content-Security-Policy", CONFINEMENT, error) < 0 ||
	    http_reply_header(call, "Access-Control-Allow-Origin", "*", error) < 0)
		return -1;
	if (slash == name || *slash != '/')
		return fail_token(call, error);
	read_port_and_id(preview, name);
	const char *rest = slash + 1 + strcspn(slash + 1, "/?");
	g_autofree char *token = g_strndup(slash + 1, rest - slash - 1);
	g_autoptr(GPtrArray) in_query = g_ptr_array_new_with_free_func(g_free);
	bool has_no_path_token = g_str_equal(token, PREVIEW_NO_TOKEN);
	g_autofree char *inner = has_no_path_token ? target_without_tokens(rest, in_query) : g_strdup(rest);
	bool in_address = try_token(preview, token) || try_tokens(preview, in_query);
	if (!in_address && !(has_no_path_token && (try_headers(call, preview) || try_as_public(preview))))
		return fail_token(call, error);

	/* A token from the query moves into the path, where the page's own links carry it along. */
	preview->prefix = g_strdup_printf("%.*s/%s", (int)(slash - target), target,
					  in_address ? preview->token : token);
	preview->target = g_strconcat(*rest == '/' ? "" : "/", inner, NULL);
	if (http_header(call, "Service-Worker"))
		return fail(error, ERROR_DENIED, "a preview by path cannot have a service worker");
	if (*rest != '/' && g_strcmp0(http_method(call), "GET") == 0 && !http_header(call, "Upgrade"))
		return redirect(call, preview->prefix, preview->target, error);
	if (g_str_equal(http_method(call), "OPTIONS") && http_header(call, "Access-Control-Request-Method"))
		return answer_preflight(call, error);
	return forward_to_sandbox(call, preview, error);
}

static int serve_preview(struct http_call *call, struct error *error)
{
	cleanup_with(preview_clear) struct preview preview = { http_context(call),
							       .origin = preview_origin(call) };
	g_autofree char *host = http_host(call);
	if (!is_preview_host(preview.serving, host))
		return serve_by_path(call, &preview, error);
	read_host(&preview, host);
	return serve_by_host(call, &preview, error);
}

char *preview_sandbox_id(const struct http_call *call)
{
	g_autofree char *host = http_host(call);
	const char *name =
		is_preview_host(http_context(call), host) ? host : http_target(call) + strlen(PREVIEW_PATH);
	cleanup_with(preview_clear) struct preview preview = { 0 };
	if (name_length(name))
		read_port_and_id(&preview, name);
	return g_steal_pointer(&preview.id);
}

struct http_door preview_door(struct serving *serving)
{
	static const struct http_route none[] = { { 0 } };
	return (struct http_door){ .routes = none,
				   .context = serving,
				   .claims = claims_request,
				   .claimed = { "*", "preview", serve_preview } };
}
