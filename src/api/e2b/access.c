/* Who may call what: the API key, a sandbox's two tokens, and signed file URLs. */
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"

enum {
	STATUS_UNAUTHORIZED = 401,
	SHA256_BYTES = 32,
};

static int fail_unauthorized(struct http_call *call, const char *message, struct error *error)
{
	error_set(error, ERROR_DENIED, "%s", message);
	return http_fail_with(call, STATUS_UNAUTHORIZED);
}

int e2b_admit_key(struct http_call *call, struct error *error)
{
	const char *key = http_header(call, "X-API-KEY");
	return key ? api_admit_key(call, key, error) : api_admit(call, error);
}

struct sandbox *e2b_named_sandbox(struct http_call *call, struct error *error)
{
	g_autofree char *id = id_without_host_token(http_param(call, "id"));
	return registry_find(api_of(call)->registry, api_tenant(call), id, error);
}

char *e2b_access_token(const struct http_call *call, const char *id)
{
	return serving_token(api_of(call)->serving, "e2b", id);
}

char *e2b_traffic_token(const struct http_call *call, const char *id)
{
	return preview_token(api_of(call)->serving, id, PREVIEW_EVERY_PORT, 0);
}

static bool is_signed_by(const struct http_call *call, const char *id)
{
	g_autofree char *token = e2b_access_token(call, id);
	/* Without an expiry, the last query is NULL, which ends the joined list at the token. */
	g_autofree char *claim = g_strjoin(":", http_query(call, "path") ?: "",
					   g_str_equal(http_method(call), "POST") ? "write" : "read",
					   http_query(call, "username") ?: "", token,
					   http_query(call, "signature_expiration"), NULL);
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	g_checksum_update(checksum, (const guchar *)claim, -1);
	guint8 digest[SHA256_BYTES];
	g_checksum_get_digest(checksum, digest, &(gsize){ sizeof(digest) });
	g_autofree char *encoded = g_base64_encode(digest, sizeof(digest));
	g_autofree char *expected = g_strdup_printf("v1_%.*s", (int)strcspn(encoded, "="), encoded);
	return tokens_match(http_query(call, "signature"), expected);
}

/* A signed URL does not name its sandbox, so the signature is checked against each. */
static int admit_signature(struct http_call *call, struct error *error)
{
	int64_t expires_s = INT64_MAX;
	if (e2b_query_number(call, "signature_expiration", 0, INT64_MAX, &expires_s, error) < 0)
		return -1;
	if (expires_s < g_get_real_time() / G_USEC_PER_SEC)
		return fail_unauthorized(call, "signature is already expired", error);
	g_autoptr(GPtrArray) all =
		registry_list(api_of(call)->registry, &(struct sandbox_query){ .tenant = TENANT_ANY }, NULL);
	for (unsigned i = 0; i < all->len; i++) {
		if (!is_signed_by(call, sandbox_id(all->pdata[i])))
			continue;
		http_set_caller(call, sandbox_ref(all->pdata[i]), (GDestroyNotify)sandbox_unref);
		return 0;
	}
	return fail_unauthorized(call, "the signature is wrong, or its sandbox has gone", error);
}

static bool path_is_under(const struct http_call *call, const char *path)
{
	const char *target = http_target(call);
	return g_str_has_prefix(target, path) && strchr("/?", target[strlen(path)]);
}

/* The SDKs send only the traffic token to /contexts, which runs no code. */
static bool has_token(const struct http_call *call, const char *id)
{
	g_autofree char *access = e2b_access_token(call, id);
	if (tokens_match(http_header(call, "X-Access-Token"), access))
		return true;
	g_autofree char *traffic = e2b_traffic_token(call, id);
	return path_is_under(call, "/contexts") &&
	       tokens_match(http_header(call, "E2B-Traffic-Access-Token"), traffic);
}

static int admit_header(struct http_call *call, struct error *error)
{
	const char *header = http_header(call, E2B_SANDBOX_HEADER);
	if (!header)
		return fail(error, ERROR_INVALID,
			    "this route is for E2B's SDKs, which name a sandbox in " E2B_SANDBOX_HEADER
			    "; the server's own health is at /healthz");
	g_autofree char *id = id_without_host_token(header);
	if (!path_is_under(call, "/health") && !has_token(call, id))
		return fail_unauthorized(call, "the sandbox's access token is missing or wrong", error);
	struct sandbox *sandbox = registry_find(api_of(call)->registry, TENANT_ANY, id, error);
	if (!sandbox)
		return http_fail_with(call, E2B_STATUS_GONE);
	http_set_caller(call, sandbox, (GDestroyNotify)sandbox_unref);
	return 0;
}

/* A call that asks to run as another user is refused, rather than run as the sandbox's user. */
static int check_user(struct http_call *call, const struct box_view *view, struct error *error)
{
	static const char scheme[] = "Basic ";
	const char *header = http_header(call, "Authorization");
	g_autofree char *user = g_strdup(http_query(call, "username"));
	if (!user && header && g_str_has_prefix(header, scheme)) {
		user = g_strdup(header + strlen(scheme));
		gsize size = 0;
		if (strlen(user) > 1)
			g_base64_decode_inplace(user, &size);
		user[size] = '\0';
		user[strcspn(user, ":")] = '\0';
	}
	if (!user || !*user || g_str_equal(user, box_user(view)))
		return 0;
	return fail(error, ERROR_INVALID,
		    "nothing can be done as `%.64s`: in this sandbox every call is made as `%s`", user,
		    box_user(view));
}

int e2b_admit_token(struct http_call *call, struct error *error)
{
	bool is_signed = path_is_under(call, "/files") && http_query(call, "signature");
	return (is_signed ? admit_signature : admit_header)(call, error);
}

struct sandbox *e2b_sandbox(const struct http_call *call)
{
	return http_caller(call);
}

int e2b_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error)
{
	return sandbox_use_begin(use, e2b_sandbox(call), error) < 0 ? -1
								    : check_user(call, &use->view, error);
}

bool e2b_sandbox_has_gone(const struct http_call *call)
{
	if (!e2b_sandbox(call))
		return false;
	struct sandbox_status status = sandbox_status(e2b_sandbox(call));
	sandbox_spec_clear(&status.spec);
	return status.state != SANDBOX_RUNNING;
}

int e2b_health(struct http_call *call, struct error *error)
{
	return e2b_sandbox_has_gone(call) ? fail(error, ERROR_NOT_FOUND, "the sandbox is not running") : 0;
}
