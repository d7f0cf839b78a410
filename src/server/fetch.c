#include "server/fetch.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/layout.h"
#include "engine/box/network.h"
#include "engine/run/subtask.h"
#include "sandbox/core/sandbox.h"
#include "sandbox/services/services.h"
#include "server/serving.h"
#include "util/json_text.h"

enum {
	MAX_URL_BYTES = 16 << 10
};

/* A JSON object that maps each service's port, and its host port, to the port inside the sandbox. */
static char *served_ports(const struct sandbox_use *use)
{
	g_autoptr(json_t) ports = json_object();
	g_autoptr(json_t) services = services_list(use);
	static const char *const names[] = { "port", "host_port" };
	for (size_t name = 0; name < LENGTH(names); name++)
		for (size_t i = 0; i < json_array_size(services); i++) {
			json_t *service = json_array_get(services, i);
			json_t *known_as = json_object_get(service, names[name]);
			g_autofree char *key = g_strdup_printf("%lld", json_integer_value(known_as));
			if (json_is_integer(known_as))
				json_object_set(ports, key, json_object_get(service, "port"));
		}
	return json_dumps(ports, JSON_COMPACT);
}

/*
 * The sandbox cannot reach the server, so the URL of one of its own previews is rewritten to the port behind
 * it.
 */
static char *preview_to_localhost(const struct sandbox_use *use, const char *url)
{
	g_autofree char *pattern =
		g_strdup_printf("^https?://[^/]+" PREVIEW_PATH "(\\d+)-%s/[^/]+/?", sandbox_id(use->sandbox));
	g_autoptr(GRegex) preview = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
	return g_regex_replace(preview, url, -1, 0, "http://localhost:\\1/", 0, NULL);
}

static int run_fetcher(const struct sandbox_use *use, const struct fetch *fetch, struct run_result *result,
		       struct error *error)
{
	const char *python = box_python(&use->view);
	if (!python)
		return fail(error, ERROR_INVALID,
			    "fetching needs python3. Run `sudo apt install python3` on the host");
	if (strlen(fetch->url) > MAX_URL_BYTES)
		return fail(error, ERROR_TOO_LARGE, "a URL may be at most %d KiB", MAX_URL_BYTES >> 10);
	cleanup_free char *ports = served_ports(use);
	g_autofree char *limit = g_strdup_printf("%u", fetch->limit_bytes);
	g_autofree char *url = preview_to_localhost(use, fetch->url);
	const char *script = SANDBOX_RUNTIME "/python/fetch.py";
	struct run_request request = {
		.program = true,
		.argv = (char **)(const char *[]){ python, "-IS", script, limit, ports, url, NULL },
		.timeout_ms = fetch->timeout_ms,
		.door = fetch->door,
	};
	struct run_io io = { RUN_IO_INIT };
	io.hangup_fd = fetch->cancel_fd;
	return subtask_perform(&use->view, &request, &io, SUBTASK_SILENT, result, error);
}

json_t *sandbox_use_fetch(const struct sandbox_use *use, const struct fetch *fetch, struct error *error)
{
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	int64_t start_us = clock_now_us();
	if (run_fetcher(use, fetch, &result, error) < 0)
		return NULL;
	g_autoptr(GString) printed = capture_render(&result.output[STREAM_STDOUT], CAPTURE_CAP_BYTES);
	g_autoptr(json_t) page =
		json_text_load(printed->str, printed->len, JSON_ALLOW_NUL, JSON_TEXT_MAX_VALUES, error);
	/* The gateway refuses with a page of its own, which must not be taken for the web site's. */
	struct remedy remedy;
	g_autofree char *refusal = network_refusal(use->view.box, start_us, &remedy);
	const char *text = json_string_value(json_object_get(page, "text"));
	if (refusal && (!page || (text && g_str_has_prefix(text, refusal)))) {
		g_autofree char *hint = remedy_append(refusal, &remedy, fetch->door);
		error_set(error, ERROR_DENIED, "%s", hint);
		return NULL;
	}
	if (json_is_object(page))
		return g_steal_pointer(&page);

	g_autofree char *stderr_tail = capture_tail(&result.output[STREAM_STDERR]);
	if (result.outcome == OUTCOME_TIMEOUT)
		error_set(error, ERROR_TIMEOUT, "no whole answer came within %.10g s",
			  (double)fetch->timeout_ms / 1000);
	else
		error_set(error, ERROR_UNAVAILABLE, "%s", stderr_tail[0] ? g_strchomp(stderr_tail) : result.hint ?: outcome_names[result.outcome]);
	return NULL;
}
