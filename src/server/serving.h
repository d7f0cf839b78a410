/* A server's settings for serve mode, and the tokens and addresses of its previews. Any thread may call. */
#pragma once

#include "http/http.h"
#include "server/keys.h"

#define PREVIEW_PATH "/preview/"
#define PREVIEW_NO_TOKEN "-" /* in a path, where the token comes some other way or none is needed */
#define PREVIEW_DAYTONA_QUERY_NAME "DAYTONA_SANDBOX_AUTH_KEY"
#define PREVIEW_QUERY_NAME "sandlot_token"
#define PREVIEW_COOKIE_NAME "sandlot_preview"
#define PREVIEW_HEADER_NAME "X-Sandlot-Preview-Token"

/* PREVIEW_HEADER_NAME, and the headers in which other products' clients send the token. Ends with NULL. */
extern const char *const preview_header_names[];

enum {
	PREVIEW_TOKEN_DIGITS = 32
};

enum slot_policy {
	SLOTS_WITH_ONE_KEY, /* a slot's ports are open to every local user */
	SLOTS_ON,
	SLOTS_OFF,
};

/* All that it points to must outlive the result of serving_open. */
struct serving_config {
	struct registry *registry;
	struct keys *keys;
	const char *state_dir;
	enum slot_policy slots;
	uint32_t slot_base;
	const char *preview_domain; /* whose every subdomain leads to this server; or NULL */
};

struct serving {
	struct serving_config config;
	char *secret;
	const char *cluster_secret; /* or NULL. A cluster sets it before the first request */
};

/* Reads the secret behind the tokens from the state directory, first making it if it is missing. */
struct serving *serving_open(const struct serving_config *config, struct error *error);
void serving_close(struct serving *serving); /* accepts NULL */

/* For service_options: 0 while slots are off. */
uint32_t serving_slot_base(const struct serving *serving);

/*
 * A secret for one sandbox and @purpose, the same at every call. @purpose begins with a letter. The caller
 * frees it.
 */
char *serving_token(const struct serving *serving, const char *purpose, const char *id);

/* Compares in constant time. @given may be NULL. */
bool tokens_match(const char *given, const char *expected);

#define PREVIEW_EVERY_PORT 0

/*
 * Returns a token that opens one port of one sandbox until @expires_s on the wall clock; with 0, for as long
 * as the sandbox exists.
 */
char *preview_token(const struct serving *serving, const char *id, uint32_t port, int64_t expires_s);
bool preview_token_opens(const struct serving *serving, const char *token, const char *id, uint32_t port);

/*
 * A token that can be revoked before @expires_s, which must not be 0. Revoking any other is ERROR_NOT_FOUND.
 */
char *preview_revocable_token(const struct serving *serving, const char *id, uint32_t port,
			      int64_t expires_s);
int preview_token_revoke(const struct serving *serving, const char *token, const char *id, uint32_t port,
			 struct error *error);

/*
 * E2B's SDKs make the address of a public port by themselves, as PORT-ID.DOMAIN, and send no token. An id is
 * no secret, so a public sandbox with this annotation opens only at an address that holds its host token:
 * PORT-ID.TOKEN.DOMAIN; or, where that must be one label, PORT-IDzTOKEN.DOMAIN. No id has a "z".
 */
#define E2B_ANNOTATION "e2b"
#define PREVIEW_HOST_TOKEN_MARK "z"

bool preview_needs_host_token(const struct sandbox_spec *spec);

/* A sandbox's host token, which is the same on all of a cluster's servers. The caller frees it. */
char *preview_host_token(const struct serving *serving, const char *id);

/* @id without the mark and the host token, if it ends with those. The caller frees it. */
char *id_without_host_token(const char *id);

/* Whether host names for the client of @call must fit a wildcard certificate, which covers one label. */
bool preview_needs_one_label(const struct serving *serving, const struct http_call *call);

/* The scheme and authority by which the client of @call reached this server. */
char *preview_origin(const struct http_call *call);

/* What follows "PORT-ID." in a preview's host name, with the port by which the client of @call came. */
char *preview_host_suffix(const struct serving *serving, const struct http_call *call);

/* The address that works by whatever name the server was reached. */
char *preview_path_url(const struct serving *serving, const char *origin, const char *id, uint32_t port,
		       int64_t expires_s);

/* By host name if there is a preview domain, else by path. With @token NULL, the client must send its own. */
char *preview_base_url(const struct serving *serving, const struct http_call *call, const char *id,
		       uint32_t port, const char *token);

/* {port, url, host_url, path_url, token, expires_at}, with addresses that suit the client of @call. */
json_t *preview_to_json(const struct serving *serving, const struct http_call *call, const char *id,
			uint32_t port, int64_t expires_s);
