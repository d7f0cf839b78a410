/*
 * What the REST API's handlers share. Each handler has a row in door.c, a line in routes.h and an operation
 * in openapi.json.
 */
#pragma once

#include "egress/remedy.h"
#include "server/api.h"

enum {
	REST_SMALL_BODY_BYTES = 4 << 20, /* of a JSON body that carries no code or files */
	REST_DEFAULT_PAGE_SIZE = 100,
	REST_MAX_PAGE_SIZE = 1000,
};

/* Reads `name` into a char *. */
extern const struct field rest_name_fields[];

/* The caller's sandbox that the path's {id} names, for `cleanup_sandbox`; or NULL. */
struct sandbox *rest_sandbox(struct http_call *call, struct error *error);

/* Begins a use of that sandbox, for `cleanup_sandbox_use`. */
int rest_use_sandbox(struct http_call *call, struct sandbox_use *use, struct error *error);

/*
 * Tells the command-line client, which calls these routes too, from other programs. A run's hint is worded
 * for the one or the other.
 */
enum door rest_door_of(const struct http_call *call);

/* Fails on a query parameter that is not among those listed, and names it. Every handler calls this. */
#define rest_allow_query(call, error, ...)                                                                   \
	rest_check_query((call), (const char *const[]){ __VA_ARGS__ __VA_OPT__(, ) NULL }, (error))
int rest_check_query(const struct http_call *call, const char *const *known, struct error *error);

/* Each leaves its target alone if the parameter is absent, and fails if it is malformed. */
int rest_query_number(const struct http_call *call, const char *name, uint64_t least, uint64_t most,
		      uint64_t *number, struct error *error);
int rest_query_boolean(const struct http_call *call, const char *name, bool *value, struct error *error);

/* Reads a small JSON body by tables of fields. An empty body is {}. */
int rest_read_body(struct http_call *call, const struct field_set *sets, size_t set_count,
		   struct error *error);

/* Replies with a list that has no further page. Takes over @items; NULL passes on the error already set. */
int rest_reply_items(struct http_call *call, json_t *items, struct error *error);

/* Sends @data, which it takes over, as one server-sent event. */
int rest_send_event(struct http_call *call, const char *name, json_t *data, struct error *error);

/* The data of a `failure` event, which stands for an error once a stream has begun. */
json_t *rest_error_to_json(const struct error *error);
