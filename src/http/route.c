/* From a request to its handler. This runs on the fiber. */
#include "http/call.h"

/* The decoded segments of the path, or NULL if one has a bad escape. */
static char **split_path(const char *target)
{
	size_t length = strcspn(target + 1, "?");
	if (length > 0 && target[length] == '/')
		length--;
	g_autofree char *path = g_strndup(target + 1, length);
	g_auto(GStrv) segments = g_strsplit(path, "/", -1);
	for (char **segment = segments; *segment; segment++) {
		char *decoded = g_uri_unescape_string(*segment, NULL);
		if (!decoded)
			return NULL;
		g_free(*segment);
		*segment = decoded;
	}
	return g_steal_pointer(&segments);
}

/* Adds the values of the pattern's names to @params, unless that is NULL. */
static bool match_pattern(const char *pattern, char **segments, GArray *params)
{
	for (; pattern[0] && pattern[1]; segments++) {
		const char *part = pattern + 1;
		pattern = strchrnul(part, '/');
		size_t length = pattern - part;

		if (part[0] == '{' && !*pattern && g_str_has_suffix(part, "...}")) {
			if (params)
				http_fields_add(params, g_strndup(part + 1, length - strlen("{...}")),
						g_strjoinv("/", segments));
			return true;
		}
		if (!*segments || !**segments)
			return false;
		if (part[0] != '{' && (strncmp(*segments, part, length) != 0 || (*segments)[length]))
			return false;
		if (part[0] == '{' && params)
			http_fields_add(params, g_strndup(part + 1, length - strlen("{}")),
					g_strdup(*segments));
	}
	return !*segments;
}

static const struct http_door *door_by_prefix(const struct http_call *call)
{
	const char *target = http_target(call);
	const struct http_door *best = NULL;
	for (const struct http_door *const *door = call->connection->options->doors; *door; door++) {
		const char *prefix = (*door)->prefix;
		if (!prefix || !g_str_has_prefix(target, prefix))
			continue;
		char next = target[strlen(prefix)];
		bool whole_segments = !next || next == '/' || next == '?' || g_str_has_suffix(prefix, "/");
		if (whole_segments && (!best || strlen(prefix) > strlen(best->prefix)))
			best = *door;
	}
	return best;
}

static bool select_route(struct http_call *call, const char *method, char **segments)
{
	for (const struct http_door *const *door = call->connection->options->doors; *door; door++) {
		for (const struct http_route *route = (*door)->routes; route->method; route++) {
			if (!g_str_equal(route->method, method) ||
			    !match_pattern(route->pattern, segments, NULL))
				continue;
			match_pattern(route->pattern, segments, call->params);
			call->door = *door;
			call->route = route;
			return true;
		}
	}
	return false;
}

static int fail_unrouted(struct http_call *call, char **segments, struct error *error)
{
	g_autoptr(GString) allowed = g_string_new(NULL);
	for (const struct http_door *const *door = call->connection->options->doors; *door; door++) {
		for (const struct http_route *route = (*door)->routes; route->method; route++) {
			if (strstr(allowed->str, route->method) ||
			    !match_pattern(route->pattern, segments, NULL))
				continue;
			g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "", route->method);
			call->door = *door;
		}
	}

	const char *target = http_target(call);
	int length = (int)strcspn(target, "?");
	if (allowed->len == 0)
		return fail(error, ERROR_NOT_FOUND, "no route for %s %.*s", call->method, length, target);
	http_reply_header(call, "Allow", allowed->str, error);
	error_set(error, ERROR_INVALID, "%.*s takes %s, not %s", length, target, allowed->str, call->method);
	return http_fail_with(call, MHD_HTTP_METHOD_NOT_ALLOWED);
}

static int find_route(struct http_call *call, struct error *error)
{
	g_auto(GStrv) segments = split_path(http_target(call));
	if (!segments)
		return fail(error, ERROR_INVALID, "the path has a malformed escape or %%00");
	if (select_route(call, call->method, segments))
		return 0;
	if (g_str_equal(call->method, "HEAD") && select_route(call, "GET", segments))
		return 0;
	return fail_unrouted(call, segments, error);
}

static bool select_claiming_door(struct http_call *call)
{
	g_autofree char *host = http_host(call);
	for (const struct http_door *const *door = call->connection->options->doors; host && *door; door++) {
		if (!(*door)->claims || !(*door)->claims((*door)->context, host, http_target(call)))
			continue;
		call->door = *door;
		call->route = &(*door)->claimed;
		return true;
	}
	return false;
}

int http_admit(struct http_call *call, struct error *error)
{
	bool is_due = !call->admitted && call->door->admit && call->route != &call->door->claimed;
	if (is_due && call->door->admit(call, error) < 0)
		return -1;
	call->admitted = true;
	return 0;
}

int http_serve(struct http_call *call, struct error *error)
{
	const struct http_route *route = call->route;
	if (http_admit(call, error) < 0 || route->handler(call, error) < 0)
		return -1;
	return route->before_reply ? route->before_reply(call, error) : 0;
}

static http_handler *find_routing(struct http_call *call)
{
	bool is_claimed = call->route == &call->door->claimed;
	g_auto(GStrv) segments = is_claimed ? NULL : split_path(http_target(call));
	for (const struct http_route *row = call->door->routing; row && row->method; row++) {
		if (is_claimed && g_str_equal(row->pattern, call->route->pattern))
			return row->handler;
		bool fits = row->method[0] == '*' || g_str_equal(row->method, call->route->method);
		if (!is_claimed && fits && row->pattern[0] == '/' &&
		    match_pattern(row->pattern, segments, NULL)) {
			match_pattern(row->pattern, segments, call->params);
			return row->handler;
		}
	}
	return NULL;
}

static int dispatch(struct http_call *call, struct error *error)
{
	call->door = door_by_prefix(call);
	if (guard_request(call, error) < 0)
		return -1;
	if (!select_claiming_door(call) && (guard_host_and_origin(call, error) < 0 ||
					    find_route(call, error) < 0 || call_parse_query(call, error) < 0))
		return -1;
	const struct http_server_options *options = call->connection->options;
	return options->intercept ? options->intercept(call, find_routing(call), error)
				  : http_serve(call, error);
}

void route_serve(void *argument)
{
	struct http_call *call = argument;
	struct error error = { .kind = ERROR_INTERNAL, .message = "the request failed" };
	call->failed = dispatch(call, &error) < 0;
	if (http_reply_has_begun(call))
		return;

	if (call->failed)
		reply_error(call, &error);
	else if (!call->reply.bytes)
		http_reply(call, MHD_HTTP_NO_CONTENT, NULL, NULL, 0);
	body_discard_if_short(call);
}
