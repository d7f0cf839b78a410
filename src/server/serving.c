/*
 * A token is a keyed hash of what it opens, after its expiry and a hyphen if it has one. No token is stored
 * unless it is revoked. A revocable token has a random part too, so that no two are alike.
 */
#include "server/serving.h"

#include <gnutls/gnutls.h>
#include <inttypes.h>

#include "server/revocations.h"
#include "util/tokens.h"

#define SECRET_FILE "preview-secret"

enum {
	SECRET_DIGITS = 64,
	NONCE_DIGITS = 12,
};

const char *const preview_header_names[] = { PREVIEW_HEADER_NAME, "E2B-Traffic-Access-Token",
					     "X-Daytona-Preview-Token", NULL };

static int check_domain(const char *domain, struct error *error)
{
	if (domain && !g_regex_match_simple("^([a-z0-9-]+\\.)*[a-z][a-z0-9-]*$", domain, G_REGEX_CASELESS, 0))
		return fail(error, ERROR_INVALID,
			    "the preview domain must be a name such as preview.example.com, not '%s'",
			    domain);
	return 0;
}

static char *read_or_make_secret(const char *path, struct error *error)
{
	g_autofree char *secret = NULL;
	g_autoptr(GError) cause = NULL;
	if (g_file_test(path, G_FILE_TEST_EXISTS)) {
		g_file_get_contents(path, &secret, NULL, &cause);
	} else {
		secret = token_new("", SECRET_DIGITS);
		g_file_set_contents_full(path, secret, -1,
					 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
					 &cause);
	}
	if (cause)
		error_set(error, ERROR_INTERNAL, "keep the secret for previews: %s", cause->message);
	else if (strlen(g_strstrip(secret)) < SECRET_DIGITS)
		error_set(error, ERROR_INVALID, "%s is damaged: delete it, which revokes every preview token",
			  path);
	else
		return g_steal_pointer(&secret);
	return NULL;
}

struct serving *serving_open(const struct serving_config *config, struct error *error)
{
	if (check_domain(config->preview_domain, error) < 0)
		return NULL;
	g_autofree char *path = g_build_filename(config->state_dir, SECRET_FILE, NULL);
	struct serving serving = { *config, read_or_make_secret(path, error) };
	return serving.secret ? g_memdup2(&serving, sizeof(serving)) : NULL;
}

void serving_close(struct serving *serving)
{
	if (serving)
		g_free(serving->secret);
	g_free(serving);
}

uint32_t serving_slot_base(const struct serving *serving)
{
	const struct serving_config *config = &serving->config;
	bool on = config->slots == SLOTS_WITH_ONE_KEY ? keys_count(config->keys) == 1
						      : config->slots == SLOTS_ON;
	return on ? config->slot_base : 0;
}

static char *sign(const char *secret, const char *purpose, const char *id)
{
	g_autofree char *claim = g_strconcat(purpose, " ", id, NULL);
	g_autofree char *signature = g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret,
							       strlen(secret), claim, -1);
	return g_strndup(signature, PREVIEW_TOKEN_DIGITS);
}

char *serving_token(const struct serving *serving, const char *purpose, const char *id)
{
	return sign(serving->secret, purpose, id);
}

bool tokens_match(const char *given, const char *expected)
{
	return given && strlen(given) == strlen(expected) &&
	       gnutls_memcmp(given, expected, strlen(expected)) == 0;
}

char *preview_token(const struct serving *serving, const char *id, uint32_t port, int64_t expires_s)
{
	g_autofree char *purpose = g_strdup_printf("%" PRId64 " %u", expires_s, port);
	g_autofree char *signature = serving_token(serving, purpose, id);
	return expires_s ? g_strdup_printf("%" PRId64 "-%s", expires_s, signature)
			 : g_steal_pointer(&signature);
}

static char *revocable_token(const struct serving *serving, const char *id, uint32_t port, int64_t expires_s,
			     const char *nonce)
{
	g_autofree char *purpose =
		g_strdup_printf("revocable %" PRId64 " %u %.*s", expires_s, port, NONCE_DIGITS, nonce);
	g_autofree char *signature = serving_token(serving, purpose, id);
	return g_strdup_printf("%" PRId64 "-%.*s-%s", expires_s, NONCE_DIGITS, nonce, signature);
}

char *preview_revocable_token(const struct serving *serving, const char *id, uint32_t port, int64_t expires_s)
{
	g_autofree char *nonce = token_new("", NONCE_DIGITS);
	return revocable_token(serving, id, port, expires_s, nonce);
}

static bool is_revocable_token(const struct serving *serving, const char *token, const char *id,
			       uint32_t port)
{
	const char *hyphen = strchr(token, '-');
	g_autofree char *expected =
		hyphen ? revocable_token(serving, id, port, g_ascii_strtoll(token, NULL, 10), hyphen + 1)
		       : NULL;
	return expected && tokens_match(token, expected);
}

int preview_token_revoke(const struct serving *serving, const char *token, const char *id, uint32_t port,
			 struct error *error)
{
	if (!is_revocable_token(serving, token, id, port))
		return fail(error, ERROR_NOT_FOUND, "that is no revocable token of port %u in sandbox %s",
			    port, id);
	return revocations_add(serving->config.registry, token, g_ascii_strtoll(token, NULL, 10), error);
}

bool preview_token_opens(const struct serving *serving, const char *token, const char *id, uint32_t port)
{
	int64_t expires_s = strchr(token, '-') ? g_ascii_strtoll(token, NULL, 10) : 0;
	if (expires_s != 0 && expires_s <= g_get_real_time() / G_USEC_PER_SEC)
		return false;
	if (is_revocable_token(serving, token, id, port))
		return !revocations_contain(serving->config.registry, token);
	g_autofree char *for_this = preview_token(serving, id, port, expires_s);
	g_autofree char *for_every = preview_token(serving, id, PREVIEW_EVERY_PORT, expires_s);
	return tokens_match(token, for_this) || tokens_match(token, for_every);
}

bool preview_needs_host_token(const struct sandbox_spec *spec)
{
	return spec->public && json_object_get(spec->annotations, E2B_ANNOTATION);
}

char *preview_host_token(const struct serving *serving, const char *id)
{
	return sign(serving->cluster_secret ?: serving->secret, "host", id);
}

char *id_without_host_token(const char *id)
{
	const char *mark = g_strrstr(id, PREVIEW_HOST_TOKEN_MARK);
	return mark && strlen(mark + 1) == PREVIEW_TOKEN_DIGITS ? g_strndup(id, mark - id) : g_strdup(id);
}

/* Believing the header is safe: it shapes only what is told to the client that sent it. */
static const char *scheme_of(const struct http_call *call)
{
	return http_is_tls(call) || g_strcmp0(http_header(call, "X-Forwarded-Proto"), "https") == 0 ? "https"
												    : "http";
}

bool preview_needs_one_label(const struct serving *serving, const struct http_call *call)
{
	return serving->config.preview_domain && g_str_equal(scheme_of(call), "https");
}

char *preview_origin(const struct http_call *call)
{
	return g_strconcat(scheme_of(call), "://", http_header(call, "Host") ?: "localhost", NULL);
}

char *preview_host_suffix(const struct serving *serving, const struct http_call *call)
{
	g_autofree char *origin = preview_origin(call);
	const char *domain = serving->config.preview_domain ?: "localhost";
	int port = -1;
	g_uri_split_network(origin, G_URI_FLAGS_NONE, NULL, NULL, &port, NULL);
	return port < 0 ? g_strdup(domain) : g_strdup_printf("%s:%d", domain, port);
}

char *preview_path_url(const struct serving *serving, const char *origin, const char *id, uint32_t port,
		       int64_t expires_s)
{
	g_autofree char *token = preview_token(serving, id, port, expires_s);
	return g_strdup_printf("%s" PREVIEW_PATH "%u-%s/%s/", origin, port, id, token);
}

char *preview_base_url(const struct serving *serving, const struct http_call *call, const char *id,
		       uint32_t port, const char *token)
{
	g_autofree char *origin = preview_origin(call);
	if (!serving->config.preview_domain)
		return g_strdup_printf("%s" PREVIEW_PATH "%u-%s/%s", origin, port, id,
				       token ?: PREVIEW_NO_TOKEN);
	g_autofree char *suffix = preview_host_suffix(serving, call);
	return g_strdup_printf("%s://%u-%s.%s%s%s", scheme_of(call), port, id, suffix,
			       token ? "/?" PREVIEW_QUERY_NAME "=" : "", token ?: "");
}

json_t *preview_to_json(const struct serving *serving, const struct http_call *call, const char *id,
			uint32_t port, int64_t expires_s)
{
	g_autofree char *token = preview_token(serving, id, port, expires_s);
	g_autofree char *origin = preview_origin(call);
	g_autofree char *path_url = preview_path_url(serving, origin, id, port, expires_s);

	g_autofree char *host = NULL;
	int server_port = -1;
	g_uri_split_network(origin, G_URI_FLAGS_NONE, NULL, &host, &server_port, NULL);
	const char *domain = serving->config.preview_domain;
	bool by_name = domain || g_strcmp0(host, "localhost") == 0;
	bool local = g_strcmp0(host, "127.0.0.1") == 0 || g_strcmp0(host, "::1") == 0;
	g_autofree char *name = g_strdup_printf("%u-%s.%s", port, id, domain ?: "localhost");
	g_autofree char *query = g_strconcat(PREVIEW_QUERY_NAME "=", token, NULL);
	g_autofree char *host_url = by_name || local ? g_uri_join(G_URI_FLAGS_NONE, scheme_of(call), NULL,
								  name, server_port, "/", query, NULL)
						     : NULL;

	return json_pack("{s:i,s:s,s:s?,s:s,s:s,s:o}", "port", (int)port, "url",
			 by_name ? host_url : path_url, "host_url", host_url, "path_url", path_url, "token",
			 token, "expires_at", time_to_json(expires_s * G_USEC_PER_SEC));
}
