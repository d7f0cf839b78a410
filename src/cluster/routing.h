/*
 * What a door's steering handlers end in. Each gives the call its reply, from this server or another. One
 * that needs a server which does not answer fails with 503 and Retry-After.
 */
#pragma once

#include "server/api.h"

/* What a tenant has on one server, and knows by an id or a name. */
enum holding_kind {
	HOLDING_SANDBOX,
	HOLDING_IDEMPOTENCY_KEY,
	HOLDING_SNAPSHOT,
	HOLDING_VOLUME,
	HOLDING_ANY_VOLUME, /* whatever the name */
	HOLDING_IMAGE,      /* which several servers may have */
	HOLDING_SNAPSHOT_OR_IMAGE,
	HOLDING_KIND_COUNT,
};

struct holding {
	enum holding_kind kind;
	const char *name; /* an id will do; with NULL, the holding is passed over */
};

static inline struct holding holding_in(const json_t *object, const char *member, enum holding_kind kind)
{
	return (struct holding){ kind, json_string_value(json_object_get(object, member)) };
}

/* To the server whose number begins @id, which may be NULL or followed by more text. That server admits. */
int routing_to_owner(struct http_call *call, const char *id, struct error *error);

/* The same, for the path's {id}. */
http_handler routing_by_id;

/* To the server that has it. */
int routing_to_holder(struct http_call *call, struct holding holding, struct error *error);

/* The same, for the path's {snapshot} or {volume}. */
http_handler routing_by_snapshot, routing_by_volume;

/* A request that makes something. */
struct placement {
	/* What must stay unique. If a server has one of them already, the request goes there. */
	struct holding claims[2];
	bool is_implied; /* made because it is not there, so every server must say that it is not */

	/* What it is made from, or uses, and so must be made beside. */
	struct holding needs[2];
	const json_t *mounts; /* an array of objects, each with a volume in @mount_member; or NULL */
	const char *mount_member;

	struct holding
		source; /* the sandbox that the request is addressed to, whose server alone can answer */
	bool takes_no_capacity;
};

/* Else here, if there is room; else wherever there is. Call routing_peek first. */
int routing_to_room(struct http_call *call, const struct placement *placement, struct error *error);

/* Each claims the body's `name`. The first two copy the sandbox that the path's {id} names. */
http_handler routing_fork, routing_snapshot, routing_new_volume;

/* To the server that admits it, for a request whose signature is all that tells. */
http_handler routing_to_admitter;

/* To every server. The reply is this one's. */
int routing_to_all(struct http_call *call, struct error *error);

/* For deleting what several servers may have a copy of. It succeeds if some had one, and none refuses. */
http_handler routing_to_each_copy;

/* Here, and then tells the others of the keys. */
http_handler routing_key_change;

/* Previews, by the id in their host or path. */
extern const struct http_route preview_routing[];

/*
 * Admits, and parses the body while leaving it to be read. The caller owns the result, which is JSON's null
 * if the body is not JSON: saying so is for the handler. NULL on failure.
 */
json_t *routing_peek(struct http_call *call, int64_t limit_bytes, struct error *error);
