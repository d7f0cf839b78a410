#include "server/traffic.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "util/log.h"

static const int64_t bucket_bounds_us[] = { 1000, 5000, 25000, 100000, 500000, 2500000, 10000000, 60000000 };

struct series {
	uint64_t count;
	int64_t total_us;
	uint64_t within[LENGTH(bucket_bounds_us)];
};

struct traffic {
	GMutex lock;
	GTree *series; /* by their labels */
};

static int by_text(const void *a, const void *b, void *unused)
{
	(void)unused;
	return g_strcmp0(a, b);
}

struct traffic *traffic_new(void)
{
	struct traffic *traffic = g_new0(struct traffic, 1);
	g_mutex_init(&traffic->lock);
	traffic->series = g_tree_new_full(by_text, NULL, g_free, g_free);
	return traffic;
}

void traffic_free(struct traffic *traffic)
{
	if (!traffic)
		return;
	g_tree_unref(traffic->series);
	g_mutex_clear(&traffic->lock);
	g_free(traffic);
}

void traffic_record(void *context, const struct http_record *record)
{
	/* The pattern and not the path, which may hold a secret. */
	log_at(record->status >= 500 ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "request",
	       log_text("method", record->method), log_text("route", record->pattern),
	       log_number("status", record->status), log_number("duration_us", record->duration_us));

	struct traffic *traffic = context;
	char labels[256];
	g_snprintf(labels, sizeof(labels), "method=\"%s\",route=\"%s\",status=\"%d\"", record->method,
		   record->pattern, record->status);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&traffic->lock);
	struct series *series = g_tree_lookup(traffic->series, labels);
	if (!series) {
		series = g_new0(struct series, 1);
		g_tree_insert(traffic->series, g_strdup(labels), series);
	}
	series->count++;
	series->total_us += record->duration_us;
	for (size_t i = 0; i < LENGTH(bucket_bounds_us); i++)
		series->within[i] += record->duration_us <= bucket_bounds_us[i];
}

#define DURATION "sandlot_http_request_duration_seconds"

static gboolean print_series(void *key, void *value, void *user)
{
	const char *labels = key;
	const struct series *series = value;
	for (size_t i = 0; i < LENGTH(bucket_bounds_us); i++)
		g_string_append_printf(user, DURATION "_bucket{%s,le=\"%g\"} %" PRIu64 "\n", labels,
				       (double)bucket_bounds_us[i] / 1e6, series->within[i]);
	g_string_append_printf(user, DURATION "_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", labels, series->count);
	g_string_append_printf(user, DURATION "_sum{%s} %.6f\n", labels, (double)series->total_us / 1e6);
	g_string_append_printf(user, DURATION "_count{%s} %" PRIu64 "\n", labels, series->count);
	return FALSE;
}

void traffic_print(struct traffic *traffic, GString *text)
{
	g_string_append(text, "# HELP " DURATION " Requests answered, and how long they took.\n"
			      "# TYPE " DURATION " histogram\n");
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&traffic->lock);
	g_tree_foreach(traffic->series, print_series, text);
}
