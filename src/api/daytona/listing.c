/*
 * Listing sandboxes. Filters and sorting work on Daytona's JSON descriptions. A cursor holds the last item's
 * sort key and id, so deleting sandboxes while paging skips none.
 */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "cluster/cluster.h"
#include "util/json_text.h"
#include "util/tokens.h"

enum {
	DEFAULT_PAGE_SIZE = 100,
	MAX_PAGE_SIZE = 1000
};

enum test {
	STARTS_WITH,
	ONE_OF,
	HAS_ALL,
	EQUALS,
	AT_LEAST,
	AT_MOST,
	AFTER,
	BEFORE,
};

static const struct filter {
	const char *parameter, *field;
	enum test test;
} filters[] = {
	{ "id", "id", STARTS_WITH },
	{ "name", "name", STARTS_WITH },
	{ "labels", "labels", HAS_ALL },
	{ "states", "state", ONE_OF },
	{ "snapshots", "snapshot", ONE_OF },
	{ "regionIds", "target", ONE_OF },
	{ "isPublic", "public", EQUALS },
	{ "isRecoverable", "recoverable", EQUALS },
	{ "minCpu", "cpu", AT_LEAST },
	{ "maxCpu", "cpu", AT_MOST },
	{ "minGpu", "gpu", AT_LEAST },
	{ "maxGpu", "gpu", AT_MOST },
	{ "minMemoryGiB", "memory", AT_LEAST },
	{ "maxMemoryGiB", "memory", AT_MOST },
	{ "minDiskGiB", "disk", AT_LEAST },
	{ "maxDiskGiB", "disk", AT_MOST },
	{ "createdAtAfter", "createdAt", AFTER },
	{ "createdAtBefore", "createdAt", BEFORE },
	{ "lastEventAfter", "lastActivityAt", AFTER },
	{ "lastEventBefore", "lastActivityAt", BEFORE },
	{ "autoDestroyAtAfter", "autoDestroyAt", AFTER },
	{ "autoDestroyAtBefore", "autoDestroyAt", BEFORE },
};

static const struct {
	const char *name, *field;
} sorts[] = {
	{ "createdAt", "createdAt" }, { "lastActivityAt", "lastActivityAt" },
	{ "name", "name" },           { "cpu", "cpu" },
	{ "memoryGib", "memory" },    { "diskGib", "disk" },
};

struct sort_order {
	const char *field;
	int direction;
};

/* Our times are all in UTC and of one length, so they sort as text. */
static int compare_values(const json_t *one, const json_t *other)
{
	if (json_is_string(one))
		return g_strcmp0(json_string_value(one), json_string_value(other));
	return (json_number_value(one) > json_number_value(other)) -
	       (json_number_value(one) < json_number_value(other));
}

static json_t *parse_time(const char *text)
{
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, utc);
	if (!time)
		return NULL;
	return time_to_json(
		MAX(g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time), 1));
}

static json_t *parse_wanted(const struct http_call *call, const struct filter *filter)
{
	const char *text = http_query(call, filter->parameter);
	if (filter->test == STARTS_WITH)
		return json_string(text);
	if (filter->test == AFTER || filter->test == BEFORE)
		return parse_time(text);
	if (filter->test == ONE_OF) {
		json_t *set = json_object();
		for (const struct http_field *field = http_query_fields(call); field->name; field++)
			if (g_str_equal(field->name, filter->parameter))
				json_object_set_new(set, field->value, json_true());
		return set;
	}
	g_autoptr(json_t) value = json_loads(text, JSON_DECODE_ANY, NULL);
	bool fits = filter->test == HAS_ALL
			    ? json_is_object(value)
			    : (filter->test == EQUALS ? json_is_boolean(value) : json_is_number(value));
	return fits ? g_steal_pointer(&value) : NULL;
}

static bool has_all(const json_t *object, json_t *wanted)
{
	const char *name;
	json_t *value;
	json_object_foreach(wanted, name, value)
		if (!json_equal(value, json_object_get(object, name)))
			return false;
	return true;
}

static bool passes(enum test test, const json_t *value, json_t *wanted)
{
	if (!value || json_is_null(value))
		return false;
	switch (test) {
	case STARTS_WITH:
		return g_ascii_strncasecmp(json_string_value(value), json_string_value(wanted),
					   json_string_length(wanted)) == 0;
	case ONE_OF:
		return json_object_get(wanted, json_string_value(value));
	case HAS_ALL:
		return has_all(value, wanted);
	case EQUALS:
		return json_equal(value, wanted);
	case AT_LEAST:
	case AFTER:
		return compare_values(value, wanted) >= 0;
	default:
		return compare_values(value, wanted) <= 0;
	}
}

static int apply_filters(const struct http_call *call, GPtrArray *descriptions, struct error *error)
{
	for (const struct filter *filter = filters; filter < filters + LENGTH(filters); filter++) {
		if (!http_query(call, filter->parameter))
			continue;
		g_autoptr(json_t) wanted = parse_wanted(call, filter);
		if (!wanted)
			return fail(error, ERROR_INVALID, "the filter `%s` is malformed", filter->parameter);
		for (unsigned i = descriptions->len; i-- > 0;)
			if (!passes(filter->test, json_object_get(descriptions->pdata[i], filter->field),
				    wanted))
				g_ptr_array_remove_index_fast(descriptions, i);
	}
	return 0;
}

static int read_sort_order(const struct http_call *call, struct sort_order *order, struct error *error)
{
	const char *name = http_query(call, "sort") ?: sorts[0].name;
	for (size_t i = 0; i < LENGTH(sorts); i++)
		if (g_str_equal(sorts[i].name, name))
			order->field = sorts[i].field;
	order->direction = g_strcmp0(http_query(call, "order"), "asc") == 0 ? 1 : -1;
	return order->field ? 0 : fail(error, ERROR_INVALID, "sandboxes cannot be sorted by \"%.64s\"", name);
}

static int compare_descriptions(const void *one, const void *other, void *user)
{
	const struct sort_order *order = user;
	const json_t *a = *(json_t *const *)one, *b = *(json_t *const *)other;
	return order->direction *
	       (compare_values(json_object_get(a, order->field), json_object_get(b, order->field))
			?: compare_values(json_object_get(a, "id"), json_object_get(b, "id")));
}

static json_t *cursor_at(const json_t *description, const struct sort_order *order)
{
	g_autoptr(json_t) position =
		json_pack("{sO sO}", order->field, json_object_get(description, order->field), "id",
			  json_object_get(description, "id"));
	cleanup_free char *text = json_dumps(position, JSON_COMPACT);
	return json_string(text);
}

int daytona_list(struct http_call *call, struct error *error)
{
	int64_t limit = DEFAULT_PAGE_SIZE;
	struct sort_order order = { 0 };
	const char *cursor = http_query(call, "cursor");
	g_autoptr(json_t) last = cursor ? json_loads(cursor, 0, NULL) : NULL;
	if (cursor && !last)
		return fail(error, ERROR_INVALID, "`cursor` is not one that this server gave");
	if (daytona_parse_number(http_query(call, "limit"), "limit", 1, INT32_MAX, &limit, error) < 0 ||
	    read_sort_order(call, &order, error) < 0)
		return -1;

	g_autoptr(GPtrArray) all =
		cluster_list(call, &(struct sandbox_query){ .tenant = api_tenant(call) }, NULL, NULL);
	g_autoptr(GPtrArray) descriptions = g_ptr_array_new_with_free_func((GDestroyNotify)json_decref);
	for (size_t i = 0, listed_bytes = 0; i < all->len; i++) {
		g_ptr_array_add(descriptions, daytona_describe(call, all->pdata[i]));
		listed_bytes += json_footprint(descriptions->pdata[i]);
		if (http_reserve(call, listed_bytes, error) < 0)
			return -1;
	}
	if (apply_filters(call, descriptions, error) < 0)
		return -1;
	g_ptr_array_sort_with_data(descriptions, compare_descriptions, &order);

	json_t *items = json_array();
	unsigned next = 0;
	for (; next < descriptions->len && json_array_size(items) < (size_t)MIN(limit, MAX_PAGE_SIZE); next++)
		if (!last ||
		    compare_descriptions((void *)&descriptions->pdata[next], (void *)&last, &order) > 0)
			json_array_append(items, descriptions->pdata[next]);
	json_t *more =
		next < descriptions->len ? cursor_at(descriptions->pdata[next - 1], &order) : json_null();
	return http_reply_json(call, 200, json_pack("{so so}", "items", items, "nextCursor", more), error);
}
