/* The routes for monitoring: health, the back ends' state, and Prometheus metrics. */
#include <inttypes.h>

#include "api/rest/rest.h"
#include "api/rest/routes.h"
#include "base/reservation.h"
#include "engine/supply/failover.h"
#include "sandbox/processes/background.h"
#include "server/traffic.h"

int route_health(struct http_call *call, struct error *error)
{
	struct engine *engine = api_of(call)->engine;
	bool checks_disk = true;
	if (rest_allow_query(call, error, "disk") < 0 ||
	    rest_query_boolean(call, "disk", &checks_disk, error) < 0 || engine_check(engine, error) < 0 ||
	    (checks_disk && engine_check_disk(engine, error) < 0))
		return -1;
	return http_reply_json(call, 200, json_pack("{ss ss}", "status", "ok", "version", SANDLOT_VERSION),
			       error);
}

int route_list_backends(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	return http_reply_json(call, 200, json_pack("{so}", "items", failover_describe(api_of(call)->engine)),
			       error);
}

static void print_metric_header(GString *text, const char *name, const char *help)
{
	g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			       g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void print_metric(GString *text, const char *name, const char *help, uint64_t value)
{
	print_metric_header(text, name, help);
	g_string_append_printf(text, "%s %" PRIu64 "\n", name, value);
}

static void print_backends(GString *text, struct engine *engine)
{
	static const struct {
		const char *name, *help, *field;
		const char *word; /* if set, the gauge is 1 when the field has this value */
	} metrics[] = {
		{ "sandlot_backend_up", "Whether its latest try to make a sandbox worked.", "state", "up" },
		{ "sandlot_backend_breaker_open", "Whether calls pass it over.", "breaker", "open" },
		{ "sandlot_backend_key_refused", "Whether it refused its key.", "state", "key_refused" },
		{ "sandlot_backend_created_total", "Sandboxes that it made.", "created" },
		{ "sandlot_backend_failures_total", "Tries that met an outage.", "failures" },
		{ "sandlot_backend_breaker_openings_total", "Times that its breaker opened.", "openings" },
	};
	g_autoptr(json_t) backends = failover_describe(engine);
	for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
		print_metric_header(text, metrics[i].name, metrics[i].help);
		for (size_t index = 0; index < json_array_size(backends); index++) {
			const json_t *backend = json_array_get(backends, index);
			const json_t *value = json_object_get(backend, metrics[i].field);
			g_string_append_printf(
				text, "%s{backend=\"%s\"} %lld\n", metrics[i].name,
				json_string_value(json_object_get(backend, "name")),
				metrics[i].word ? g_str_equal(json_string_value(value), metrics[i].word)
						: json_integer_value(value));
		}
	}
}

int route_metrics(struct http_call *call, struct error *error)
{
	if (rest_allow_query(call, error) < 0)
		return -1;
	struct registry_counts counts = registry_count(api_of(call)->registry);
	g_autoptr(GString) text = g_string_new(NULL);
	print_metric_header(text, "sandlot_sandboxes", "Sandboxes that exist now.");
	g_string_append_printf(text,
			       "sandlot_sandboxes{state=\"running\"} %" PRIu64 "\n"
			       "sandlot_sandboxes{state=\"paused\"} %" PRIu64 "\n"
			       "sandlot_sandboxes{state=\"stopped\"} %" PRIu64 "\n"
			       "sandlot_sandboxes{state=\"one_shot\"} %" PRIu64 "\n",
			       counts.running, counts.paused, counts.stopped, counts.one_shot);
	print_metric(text, "sandlot_sandbox_limit", "How many may run at once.", counts.capacity);
	print_metric(text, "sandlot_sandboxes_created_total", "Long-lived sandboxes made.", counts.created);
	print_metric(text, "sandlot_sandboxes_rebuilt_total", "Rebuilds after a crash or a restart.",
		     counts.rebuilt);
	print_metric(text, "sandlot_sandboxes_refused_total", "Requests refused at the limit.",
		     counts.refused);
	print_metric(text, "sandlot_buffer_memory_bytes", "Held for large requests, replies and results.",
		     reservation_total_bytes());
	print_metric(text, "sandlot_log_memory_bytes", "Held for background processes' output.",
		     background_held_bytes());
	print_metric_header(text, "sandlot_runs_total", "Runs that have ended.");
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		g_string_append_printf(text, "sandlot_runs_total{outcome=\"%s\"} %" PRIu64 "\n",
				       outcome_names[outcome], counts.runs[outcome]);
	print_backends(text, api_of(call)->engine);
	traffic_print(api_of(call)->traffic, text);
	return http_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", text->str, text->len);
}
