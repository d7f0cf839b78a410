/* Listing sandboxes. A page's token is the creation time of the last sandbox on the page before. */
#include <inttypes.h>
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "cluster/cluster.h"
#include "util/json_text.h"

struct filter {
	const char *template;
	bool running, paused;
	bool oldest_first;
	int64_t after_us, before_us; /* exclusive bounds */
};

/* The SDKs percent-encode each side, and then form-encode the pair. */
static char *decode_twice(const char *text)
{
	g_autofree char *spaced = g_strdelimit(g_strdup(text), "+", ' ');
	g_autofree char *once = g_uri_unescape_string(spaced, NULL);
	return g_uri_unescape_string(once, NULL) ?: g_steal_pointer(&once);
}

static int read_metadata(const struct http_call *call, json_t *labels, struct error *error)
{
	const char *given = http_query(call, "metadata") ?: "";
	g_auto(GStrv) pairs = g_strsplit(given, "&", -1);
	for (char **pair = pairs; *pair; pair++) {
		g_auto(GStrv) sides = g_strsplit(*pair, "=", 2);
		g_autofree char *name = g_strv_length(sides) == 2 ? decode_twice(sides[0]) : NULL;
		g_autofree char *value = name ? decode_twice(sides[1]) : NULL;
		if (!value || json_object_set_new(labels, name, json_string(value)) < 0)
			return fail(
				error, ERROR_INVALID,
				"the query parameter `metadata` must be NAME=VALUE pairs, in UTF-8, joined by &");
	}
	return 0;
}

static int read_states(const struct http_call *call, struct filter *filter, struct error *error)
{
	for (const struct http_field *field = http_query_fields(call); field->name; field++) {
		g_auto(GStrv) states =
			g_strsplit(g_str_equal(field->name, "state") ? field->value : "", ",", -1);
		for (char **state = states; *state; state++) {
			bool running = g_str_equal(*state, "running");
			if (!running && !g_str_equal(*state, "paused"))
				return fail(error, ERROR_INVALID,
					    "the query parameter `state` takes running and paused");
			*(running ? &filter->running : &filter->paused) = true;
		}
	}
	if (!filter->running && !filter->paused) {
		filter->running = true;
		filter->paused = g_str_has_prefix(http_target(call), "/v2/");
	}
	return 0;
}

static int read_range(const struct http_call *call, struct filter *filter, struct error *error)
{
	const char *order = http_query(call, "order") ?: "desc";
	filter->oldest_first = g_str_equal(order, "asc");
	if (!filter->oldest_first && !g_str_equal(order, "desc"))
		return fail(error, ERROR_INVALID, "the query parameter `order` must be asc or desc");
	if (e2b_query_number(call, "nextToken", 0, INT64_MAX,
			     filter->oldest_first ? &filter->after_us : &filter->before_us, error) < 0)
		return -1;

	const char *since = http_query(call, "startedAfter");
	g_autoptr(GDateTime) time = since ? g_date_time_new_from_iso8601(since, NULL) : NULL;
	if (since && !time)
		return fail(error, ERROR_INVALID,
			    "the query parameter `startedAfter` must be a time with its zone");
	if (time)
		filter->after_us = MAX(filter->after_us, g_date_time_to_unix(time) * G_USEC_PER_SEC +
								 g_date_time_get_microsecond(time) - 1);
	return 0;
}

static bool matches_filter(const struct filter *filter, const struct sandbox_status *status)
{
	return (status->state == SANDBOX_RUNNING ? filter->running : filter->paused) &&
	       status->created_us > filter->after_us && status->created_us < filter->before_us &&
	       (!filter->template || g_str_equal(filter->template, e2b_template_of(&status->spec)));
}

int e2b_reply_page(struct http_call *call, json_t *items, int64_t next, struct error *error)
{
	g_autofree char *token = g_strdup_printf("%" PRId64, next);
	if (next && http_reply_header(call, "X-Next-Token", token, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_incref(items), error);
}

int e2b_list(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) labels = json_object();
	struct filter filter = { http_query(call, "template"), .before_us = INT64_MAX };
	int64_t limit = E2B_PAGE_SIZE;
	if (read_metadata(call, labels, error) < 0 || read_states(call, &filter, error) < 0 ||
	    read_range(call, &filter, error) < 0 ||
	    e2b_query_number(call, "limit", 1, INT32_MAX, &limit, error) < 0)
		return -1;

	struct sandbox_query query = { api_tenant(call), .labels = labels };
	g_autoptr(GPtrArray) all = cluster_list(call, &query, NULL, NULL);
	g_autoptr(json_t) items = json_array();
	int64_t last_us = 0;
	size_t listed_bytes = 0;
	for (unsigned i = 0; i < all->len; i++) {
		struct sandbox *sandbox = all->pdata[filter.oldest_first ? i : all->len - 1 - i];
		struct sandbox_status status = sandbox_status(sandbox);
		cleanup_spec struct sandbox_spec spec = status.spec;
		if (!matches_filter(&filter, &status))
			continue;
		if (json_array_size(items) == (size_t)limit)
			return e2b_reply_page(call, items, last_us, error);
		json_t *item = e2b_describe(call, sandbox, &status);
		listed_bytes += json_footprint(item);
		json_array_append_new(items, item);
		if (http_reserve(call, 2 * listed_bytes, error) < 0)
			return -1;
		last_us = status.created_us;
	}
	return e2b_reply_page(call, items, 0, error);
}
