/* Passing a request to the server that it belongs to. */
#include "cluster/internal.h"
#include "http/proxy.h"
#include "server/preview.h"
#include "util/json_text.h"

enum {
	STATUS_NO_CONTENT = 204,
	STATUS_UNAUTHORIZED = 401,
	STATUS_NOT_FOUND = 404,
	STATUS_BUSY = 429,
	STATUS_UNAVAILABLE = 503,
	BROADCAST_BODY_BYTES = 1 << 20,
};

int fail_retryable(struct http_call *call, struct error *error)
{
	http_reply_header(call, "Retry-After", "1", &(struct error){ 0 });
	error->kind = ERROR_UNAVAILABLE;
	return http_fail_with(call, STATUS_UNAVAILABLE);
}

/* With either status, nothing was made and no code ran. */
static bool is_refusal(int status)
{
	return status == STATUS_BUSY || status == STATUS_UNAVAILABLE;
}

int forward_try(struct http_call *call, unsigned number, enum hop hop, struct error *error)
{
	cleanup_peer_connection struct peer_connection *connection =
		peer_connection_take(cluster_of(call), number, error);
	if (!connection)
		return NOT_TAKEN;
	g_autofree char *hop_line = hop_header(hop);
	g_autofree char *added =
		g_strconcat(hop_line, http_is_tls(call) ? "X-Forwarded-Proto: https\r\n" : "", NULL);
	const struct http_proxy proxy = {
		.server = connection->transport,
		.target = http_target(call),
		.added = added,
		.drops_status = hop == HOP_OFFER ? is_refusal : NULL,
		.is_reusable = &connection->is_reusable,
	};
	if (http_header(call, "Upgrade"))
		http_forgo_grace(call);
	if (http_proxy(call, &proxy, error) == 0)
		return 0;
	if (error->kind == ERROR_BUSY)
		return NOT_TAKEN;
	if (error->kind != ERROR_UNAVAILABLE)
		return -1;
	if (cluster_is_closing(cluster_of(call)))
		error_set(
			error, ERROR_UNAVAILABLE,
			"this server is shutting down, so it withdrew the request from server %u, which may have done part of it",
			number);
	else
		error_set(
			error, ERROR_UNAVAILABLE,
			"server %u was lost before it answered, so it may or may not have done what was asked",
			number);
	return fail_retryable(call, error);
}

int forward_request(struct http_call *call, unsigned number, struct error *error)
{
	if (number == cluster_of(call)->config.number)
		return http_serve(call, error);
	int status = forward_try(call, number, HOP_FINAL, error);
	if (status != NOT_TAKEN)
		return status;
	/* The cause, with its addresses, is for the log: this caller may have no key. */
	error_set(
		error, ERROR_UNAVAILABLE,
		"server %u, which has what this request names, is not answering. Nothing was done; try again soon",
		number);
	return fail_retryable(call, error);
}

int owner_of(struct cluster *cluster, const char *id)
{
	size_t digits = strspn(id, G_CSET_DIGITS);
	guint64 number = g_ascii_strtoull(id, NULL, 10);
	bool is_known = digits > 0 && g_ascii_islower(id[digits]) && number < CLUSTER_MAX_SERVERS &&
			members_include(cluster, number);
	return is_known ? (int)number : NO_SERVER;
}

int routing_to_owner(struct http_call *call, const char *id, struct error *error)
{
	int owner = owner_of(cluster_of(call), id ?: "");
	return owner == NO_SERVER ? http_serve(call, error) : forward_request(call, owner, error);
}

int routing_by_id(struct http_call *call, struct error *error)
{
	return routing_to_owner(call, http_param(call, "id"), error);
}

static int routing_preview(struct http_call *call, struct error *error)
{
	g_autofree char *id = preview_sandbox_id(call);
	return routing_to_owner(call, id, error);
}

const struct http_route preview_routing[] = { { "*", "preview", routing_preview }, { 0 } };

struct broadcast {
	struct round_trip trip;
	enum hop hop;
};

static json_t *send_broadcast(struct cluster *cluster, unsigned number, const void *user)
{
	struct broadcast broadcast = *(const struct broadcast *)user;
	g_autoptr(GString) reply =
		rpc_round_trip(cluster, number, broadcast.hop, &broadcast.trip, &(struct error){ 0 });
	return reply && broadcast.trip.status != STATUS_UNAVAILABLE ? json_integer(broadcast.trip.status)
								    : NULL;
}

/*
 * Repeats the request to the other servers, with @body or none. Returns their statuses, as rpc_for_each_peer
 * does.
 */
static json_t *broadcast_request(struct http_call *call, enum hop hop, GBytes *body)
{
	g_autoptr(GString) headers = g_string_new(NULL);
	for (const struct http_field *field = http_header_fields(call); field->name; field++)
		if (!proxy_is_connection_header(field->name))
			g_string_append_printf(headers, "%s: %s\r\n", field->name, field->value);
	/* The reply to a HEAD declares a body that never comes. */
	const char *method = g_str_equal(http_method(call), "HEAD") ? "GET" : http_method(call);
	struct broadcast broadcast = { { method, http_target(call), headers->str }, hop };
	if (body)
		broadcast.trip.body = g_bytes_get_data(body, &broadcast.trip.body_size);
	return rpc_for_each_peer(cluster_of(call), send_broadcast, &broadcast, false);
}

int routing_to_all(struct http_call *call, struct error *error)
{
	GBytes *body = http_admit(call, error) < 0 ? NULL : http_body_peek(call, BROADCAST_BODY_BYTES, error);
	if (!body)
		return -1;
	json_decref(broadcast_request(call, HOP_FINAL, body));
	return http_serve(call, error);
}

int routing_to_each_copy(struct http_call *call, struct error *error)
{
	bool was_found = http_serve(call, error) == 0, is_sure = true;
	if (!was_found && error->kind != ERROR_NOT_FOUND)
		return -1;
	g_autoptr(json_t) statuses = broadcast_request(call, HOP_FINAL, NULL);
	report_missing(call, statuses, NULL);
	for (unsigned i = 0; i < json_array_size(statuses); i++) {
		json_int_t status = json_integer_value(json_array_get(statuses, i));
		/* A server that refused is asked again, so that the caller gets its reason. */
		if (status && status != STATUS_NO_CONTENT && status != STATUS_NOT_FOUND)
			return forward_request(call, i, error);
		was_found = was_found || status == STATUS_NO_CONTENT;
		is_sure = is_sure && !json_is_null(json_array_get(statuses, i));
	}
	if (was_found || is_sure)
		return was_found ? 0 : -1;
	error_set(error, ERROR_UNAVAILABLE, "a server that may have this is not answering; try again soon");
	return fail_retryable(call, error);
}

int routing_to_admitter(struct http_call *call, struct error *error)
{
	if (http_admit(call, error) == 0)
		return http_serve(call, error);
	if (error->kind != ERROR_DENIED)
		return -1;
	g_autoptr(json_t) statuses = broadcast_request(call, HOP_PROBE, NULL);
	bool is_sure = true;
	for (unsigned i = 0; i < json_array_size(statuses); i++) {
		json_t *status = json_array_get(statuses, i);
		if (json_is_integer(status) && json_integer_value(status) != STATUS_UNAUTHORIZED)
			return forward_request(call, i, error);
		is_sure = is_sure && !json_is_null(status);
	}
	if (is_sure)
		return -1;
	error_set(error, ERROR_UNAVAILABLE,
		  "a server that may know this address is not answering; try again soon");
	return fail_retryable(call, error);
}

json_t *routing_peek(struct http_call *call, int64_t limit_bytes, struct error *error)
{
	GBytes *body = http_admit(call, error) < 0 ? NULL : http_body_peek(call, limit_bytes, error);
	if (!body)
		return NULL;
	size_t size = 0;
	const char *text = g_bytes_get_data(body, &size);
	return json_text_parse(text ?: "", size, error) ?: json_null();
}
