/*
 * What a door's steering handlers end in. Each gives the call its reply, from this server or another. One
 * that needs a server which does not answer fails with 503 and Retry-After.
 */
#pragma once

#include "api/api.h"

/* What a tenant has on one server, and knows by an id or a name. */
enum holding_kind {
	HOLDING_SANDBOX,
	HOLDING_IDEMPOTENCY_KEY,
	HOLDING_KIND_COUNT,
};

struct holding {
	enum holding_kind kind;
	const char *name; /* an id will do; with NULL, the holding is passed over */
};

/* To the server whose number begins @id, which may be NULL or followed by more text. That server admits. */
int steer_to_owner(struct http_call *call, const char *id, struct error *error);

/* To the server that has it. */
int steer_to_holder(struct http_call *call, struct holding holding, struct error *error);

/* A request that makes something. */
struct placement {
	/* What must stay unique. If a server has one of them already, the request goes there. */
	struct holding claims[2];
	bool is_implied; /* made because it is not there, so every server must say that it is not */

	/* What it is made from, or uses, and so must be made beside. */
	const struct holding *needs;
	size_t need_count;
};

/* Else here, if there is room; else wherever there is. Call steer_peek first. */
int steer_to_room(struct http_call *call, const struct placement *placement, struct error *error);

/* To every server. The reply is this one's. */
int steer_to_all(struct http_call *call, struct error *error);

/* Here, and then tells the others of the keys. */
http_handler steer_key_change;

/* Previews, by the id in their host or path. */
extern const struct http_route preview_steering[];

/*
 * Admits, and parses the body while leaving it to be read. The caller owns the result, which is JSON's null
 * if the body is not JSON: saying so is for the handler. NULL on failure.
 */
json_t *steer_peek(struct http_call *call, int64_t limit_bytes, struct error *error);
