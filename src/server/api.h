/* What every HTTP door shares: the engine behind it, and the check of a caller's key. */
#pragma once

#include "http/http.h"
#include "images/import/import.h"
#include "server/keys.h"

/* The `context` of every door. */
struct api {
	struct engine *engine;
	struct registry *registry;
	struct keys *keys;
	const struct mcp_server *mcp;
	struct serving *serving;
	struct traffic *traffic;
	unsigned daytona_exec_timeout_s; /* 0 for none */
	struct image_policy images;
};

static inline struct api *api_of(const struct http_call *call)
{
	return http_context(call);
}

/* A door's `admit`: takes `Authorization: Bearer KEY`, or fails with 401. */
http_handler api_admit;

/* Like api_admit, for a key that came some other way, or is NULL. */
int api_admit_key(struct http_call *call, const char *secret, struct error *error);

/* For an `admit` that something other than a key has satisfied. */
void api_admit_as(struct http_call *call, uint64_t tenant);

/* The `before_reply` of each route that changes what is stored, so that the change survives a power cut. */
http_handler api_flush;

/* Fails unless the operator has granted @needed, and the caller has the first key. */
int api_check_image_rights(const struct http_call *call, enum image_rights needed, struct error *error);

/* The tenant whose key was admitted. */
uint64_t api_tenant(const struct http_call *call);
