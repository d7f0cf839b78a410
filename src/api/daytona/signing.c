/* URLs that work without the API key: previews, signed file URLs, and WebSockets opened by a browser. */
#include <inttypes.h>

#include "api/daytona/daytona.h"
#include "http/websocket.h"
#include "server/serving.h"
#include "util/tokens.h"

enum {
	TOOLBOX_PORT = 1, /* the SDK uses this port's preview token where it cannot send a header */
	DEFAULT_PREVIEW_S = 60,
	SALT_DIGITS = 32,
	SHA256_BYTES = 32,
};

static struct sandbox *find_port(struct http_call *call, int64_t *port, struct error *error)
{
	return daytona_parse_number(http_param(call, "port"), "port", 1, UINT16_MAX, port, error) < 0
		       ? NULL
		       : daytona_sandbox(call, error);
}

static int reply_preview(struct http_call *call, struct sandbox *sandbox, int64_t port, const char *token,
			 bool in_url, struct error *error)
{
	g_autofree char *url = preview_base_url(api_of(call)->serving, call, sandbox_id(sandbox), port,
						in_url ? token : NULL);
	return http_reply_json(call, 200,
			       json_pack("{ss sI ss ss}", "sandboxId", sandbox_id(sandbox), "port",
					 (json_int_t)port, "url", url, "token", token),
			       error);
}

int daytona_preview(struct http_call *call, struct error *error)
{
	int64_t port = 0;
	cleanup_sandbox struct sandbox *sandbox = find_port(call, &port, error);
	g_autofree char *token =
		sandbox ? preview_token(api_of(call)->serving, sandbox_id(sandbox), port, 0) : NULL;
	return token ? reply_preview(call, sandbox, port, token, false, error) : -1;
}

int daytona_signed_preview(struct http_call *call, struct error *error)
{
	int64_t port = 0, seconds = DEFAULT_PREVIEW_S;
	cleanup_sandbox struct sandbox *sandbox = find_port(call, &port, error);
	if (!sandbox || daytona_parse_number(http_query(call, "expiresInSeconds"), "expiresInSeconds", 1,
					     DAYTONA_MAX_TIMEOUT_S, &seconds, error) < 0)
		return -1;
	int64_t expires_s = g_get_real_time() / G_USEC_PER_SEC + seconds + 1;
	g_autofree char *token =
		preview_revocable_token(api_of(call)->serving, sandbox_id(sandbox), port, expires_s);
	return reply_preview(call, sandbox, port, token, true, error);
}

int daytona_expire_preview(struct http_call *call, struct error *error)
{
	int64_t port = 0;
	cleanup_sandbox struct sandbox *sandbox = find_port(call, &port, error);
	if (!sandbox || preview_token_revoke(api_of(call)->serving, http_param(call, "token"),
					     sandbox_id(sandbox), port, error) < 0)
		return -1;
	return http_reply(call, 200, NULL, NULL, 0);
}

static char *signing_key(const struct http_call *call, struct sandbox *sandbox)
{
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	g_autofree char *purpose =
		g_strconcat("daytona-files ",
			    json_string_value(json_object_get(spec.annotations, ANNOTATION_KEY_SALT)), NULL);
	return serving_token(api_of(call)->serving, purpose, sandbox_id(sandbox));
}

int daytona_get_signing_key(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	g_autofree char *key = sandbox ? signing_key(call, sandbox) : NULL;
	return key ? http_reply_json(call, 200, json_string(key), error) : -1;
}

int daytona_rotate_signing_key(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	g_autofree char *salt = token_new("", SALT_DIGITS);
	if (!sandbox || daytona_annotate(sandbox, ANNOTATION_KEY_SALT, json_string(salt), error) < 0)
		return -1;
	return daytona_get_signing_key(call, error);
}

static char *signature_of(const char *key, const char *method, const char *path, const char *expires)
{
	g_autofree char *claim = g_strdup_printf("v1:files:%s:%s:%s", method, path, expires);
	g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)key, strlen(key));
	g_hmac_update(hmac, (const guchar *)claim, -1);
	guint8 digest[SHA256_BYTES];
	gsize size = sizeof(digest);
	g_hmac_get_digest(hmac, digest, &size);
	g_autofree char *encoded = g_base64_encode(digest, size);
	g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_');
	return g_strdup_printf("v1_%.*s", (int)strcspn(encoded, "="), encoded);
}

/*
 * A signature does not cover the route. Without this check, a signature for a download could also list or
 * search a folder.
 */
static bool is_route(const struct http_call *call, struct sandbox *sandbox, const char *rest)
{
	g_autofree char *start = g_strconcat(DAYTONA_TOOLBOX "/", sandbox_id(sandbox), rest, NULL);
	return g_str_has_prefix(http_target(call), start);
}

static bool has_file_signature(const struct http_call *call, struct sandbox *sandbox)
{
	const char *path = http_query(call, "path"), *expires = http_query(call, "expires");
	bool uploads = is_route(call, sandbox, "/files/upload-v2?");
	int64_t expires_s = 0;
	if (!path || !expires || !(uploads || is_route(call, sandbox, "/files/download?")) ||
	    !g_ascii_string_to_signed(expires, 10, 0, INT64_MAX, &expires_s, NULL) ||
	    (expires_s && expires_s < g_get_real_time() / G_USEC_PER_SEC))
		return false;
	g_autofree char *key = signing_key(call, sandbox);
	g_autofree char *expected = signature_of(key, uploads ? "POST" : "GET", path, expires);
	return tokens_match(http_query(call, "signature"), expected);
}

/*
 * Accepts only the toolbox port's own token, because the token for every port is given to a preview's
 * visitors.
 */
static bool has_socket_token(const struct http_call *call, struct sandbox *sandbox)
{
	g_autofree char *expected =
		preview_token(api_of(call)->serving, sandbox_id(sandbox), TOOLBOX_PORT, 0);
	return websocket_is_requested(call) && is_route(call, sandbox, "/process/") &&
	       tokens_match(http_query(call, PREVIEW_DAYTONA_QUERY_NAME), expected);
}

bool daytona_is_signed(const struct http_call *call)
{
	return !http_header(call, "Authorization") && http_param(call, "id") &&
	       (http_query(call, "signature") || http_query(call, PREVIEW_DAYTONA_QUERY_NAME));
}

int daytona_admit_signed(struct http_call *call, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox =
		registry_find(api_of(call)->registry, TENANT_ANY, http_param(call, "id"), error);
	if (sandbox && (has_file_signature(call, sandbox) || has_socket_token(call, sandbox))) {
		api_admit_as(call, sandbox_tenant(sandbox));
		return 0;
	}
	error_set(error, ERROR_DENIED,
		  "this address's signature is wrong, has expired, or is for something else");
	return http_fail_with(call, 401);
}
