/*
 * Routing: choosing which server answers a request. Each door's routing handlers end in one of these, which
 * gives the call its reply, from this server or another. If a server that is needed does not answer, the call
 * fails with 503 and Retry-After.
 */
#pragma once

#include "server/api.h"

/* A resource is something that a tenant has on one server, and knows by an id or a name. */
enum resource_kind {
	RESOURCE_SANDBOX,
	RESOURCE_IDEMPOTENCY_KEY,
	RESOURCE_SNAPSHOT,
	RESOURCE_VOLUME,
	RESOURCE_ANY_VOLUME, /* whatever the name */
	RESOURCE_IMAGE,      /* which several servers may have */
	RESOURCE_SNAPSHOT_OR_IMAGE,
	RESOURCE_KIND_COUNT,
};

struct resource {
	enum resource_kind kind;
	const char *name; /* an id will do; with NULL, the resource is ignored */
};

static inline struct resource resource_in(const json_t *object, const char *member, enum resource_kind kind)
{
	return (struct resource){ kind, json_string_value(json_object_get(object, member)) };
}

/*
 * Routes to the server whose number begins @id, which may be NULL or be followed by more text. It is that
 * server which checks the caller's key.
 */
int routing_to_owner(struct http_call *call, const char *id, struct error *error);

/* routing_to_owner, for the path's {id}. */
http_handler routing_by_id;

/* Routes to the server that has the resource. */
int routing_to_holder(struct http_call *call, struct resource resource, struct error *error);

/* routing_to_holder, for the path's {snapshot} or {volume}. */
http_handler routing_by_snapshot, routing_by_volume;

/* What decides where a request that makes something may go. */
struct placement {
	/* What must stay unique. If a server has one of them already, the request goes there. */
	struct resource claims[2];
	bool is_implied; /* made only because it was not found, so every server must deny having it */

	/* What it is made from, or uses, and so must be made beside. */
	struct resource needs[2];
	const json_t *mounts; /* an array of objects, each with a volume in @mount_member; or NULL */
	const char *mount_member;

	/* The sandbox that the request is addressed to, whose server alone can answer. */
	struct resource source;
	bool takes_no_capacity;
};

/*
 * Routes a request that makes something: to the server that @placement calls for; else here, if this server
 * has capacity; else to any that has. Call routing_peek first.
 */
int routing_place(struct http_call *call, const struct placement *placement, struct error *error);

/* Each claims the body's `name`. The first two copy the sandbox that the path's {id} names. */
http_handler routing_fork, routing_snapshot, routing_new_volume;

/* Routes to the server that admits the request, for one whose signature alone tells where it belongs. */
http_handler routing_to_admitter;

/* Sends the request to every server. The reply is this server's. */
int routing_to_all(struct http_call *call, struct error *error);

/* For deleting what several servers may have a copy of. It succeeds if some had one, and none refuses. */
http_handler routing_to_each_copy;

/* Answers here, and then sends the keys to the other servers. */
http_handler routing_key_change;

/* Previews, by the id in their host or path. */
extern const struct http_route preview_routing[];

/*
 * Admits the caller, and parses the body while leaving it to be read. The caller owns the result, which is
 * JSON's null if the body is not JSON: saying so is for the handler. NULL on failure.
 */
json_t *routing_peek(struct http_call *call, int64_t limit_bytes, struct error *error);
