#include "engine/model/result.h"

#include <string.h>
#include <sys/wait.h>

#include "base/protocol.h"
#include "engine/model/cause.h"
#include "util/json_text.h"

enum {
	EVENT_MAX_VALUES = 500000,
	EVENTS_MAX_FOOTPRINT_BYTES = 128 << 20, /* of one result */
	/* The drivers' own limits are in characters, of up to four bytes. */
	ERROR_NAME_BYTES = 2 << 10,
	ERROR_VALUE_BYTES = 65 << 10,
	ERROR_TRACEBACK_BYTES = 257 << 10,
};

const char *const outcome_names[OUTCOME_COUNT] = {
	"ok", "error", "timeout", "memory", "signal", "missing_output", "cancelled", "unavailable",
};

static const char *const limit_names[] = { NULL, "time", "memory", "disk", "processes" };
static const char *const state_names[] = { NULL, "kept", "restored", "lost" };

void result_drop_events(struct run_result *result)
{
	g_clear_pointer(&result->value, json_decref);
	g_clear_pointer(&result->value_data, json_decref);
	g_clear_pointer(&result->displays, json_decref);
	g_clear_pointer(&result->charts, json_decref);
	result->event_bytes = result->event_footprint = 0;
	reservation_release(&result->event_memory);
}

void run_result_clear(struct run_result *result)
{
	result_drop_events(result);
	json_t *const parts[] = { result->error,    result->files,          result->missing,
				  result->attempts, result->missing_import, result->agent,
				  result->pipeline, result->failed_stages };
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		json_decref(parts[i]);
	capture_clear(&result->output[STREAM_STDOUT]);
	capture_clear(&result->output[STREAM_STDERR]);
	g_free(result->cwd);
	g_free(result->files_dir);
	g_free(result->hint);
	g_free(result->notice);
	*result = (struct run_result)RUN_RESULT_INIT;
}

static void add_stream(json_t *object, const char *name, const struct capture *capture, size_t cap_bytes)
{
	char key[32];
	g_autoptr(GString) bytes = capture_render(capture, cap_bytes);
	json_object_set_new(object, name, text_to_json(bytes->str, bytes->len));
	g_snprintf(key, sizeof(key), "%s_bytes", name);
	json_object_set_new(object, key, json_integer((json_int_t)capture->total_bytes));
	if (!text_is_valid(bytes->str, bytes->len)) {
		g_autofree char *encoded = g_base64_encode((const guchar *)bytes->str, bytes->len);
		g_snprintf(key, sizeof(key), "%s_base64", name);
		json_object_set_new(object, key, json_string_nocheck(encoded));
	}
}

static json_t *list_or_empty(json_t *list)
{
	return list ? json_incref(list) : json_array();
}

static json_t *milliseconds(uint64_t microseconds)
{
	return json_real((double)microseconds / 1000);
}

json_t *run_result_to_json_within(const struct run_result *result, size_t cap_bytes)
{
	/* clang-format off */
	json_t *object = json_pack("{ss ss? so so}",
		"outcome", outcome_names[result->outcome],
		"cause", cause_name(result),
		"exit_code", result->exit_code >= 0 ? json_integer(result->exit_code) : json_null(),
		"signal", result->signal ? json_integer(result->signal) : json_null());
	add_stream(object, "stdout", &result->output[STREAM_STDOUT], cap_bytes);
	add_stream(object, "stderr", &result->output[STREAM_STDERR], cap_bytes);
	json_object_update_new(object, json_pack("{sb sO? ss ss? sO? sO? so so so so sb so so so sI so so ss? so so ss? so}",
		"truncated", capture_is_cut(&result->output[0], cap_bytes) || capture_is_cut(&result->output[1], cap_bytes),
		"error", result->error,
		"stage", result->did_not_compile ? "compile" : "run",
		"limit", limit_names[result->limit],
		"value", result->value,
		"value_data", result->value_data,
		"displays", list_or_empty(result->displays),
		"charts", list_or_empty(result->charts),
		"cwd", text_or_null(result->cwd),
		"files", list_or_empty(result->files),
		"files_truncated", result->files_truncated,
		"missing", list_or_empty(result->missing),
		"duration_ms", milliseconds((uint64_t)result->duration_us),
		"cpu_ms", milliseconds(result->cpu_us),
		"peak_memory_bytes", (json_int_t)MIN(result->peak_memory_bytes, INT64_MAX),
		"hint", text_or_null(result->hint),
		"notice", text_or_null(result->notice),
		"state", state_names[result->state],
		"cell", result->cell ? json_integer(result->cell) : json_null(),
		"restored_cell", result->state == STATE_RESTORED ? json_integer(result->restored_cell) : json_null(),
		"backend", result->backend,
		"attempts", list_or_empty(result->attempts)));
	json_object_set_new(object, "failed_stages", list_or_empty(result->failed_stages));
	json_object_set(object, "agent", result->agent ?: json_null());
	/* clang-format on */
	if (result->files_dir)
		json_object_set_new(object, "files_dir", text_or_null(result->files_dir));
	return object;
}

/* The index of @value among the @count @names, or @otherwise. */
static size_t index_of(const json_t *value, const char *const *names, size_t count, size_t otherwise)
{
	for (size_t i = 0; i < count; i++)
		if (g_strcmp0(json_string_value(value), names[i]) == 0)
			return i;
	return otherwise;
}

void run_result_read_outcome(struct run_result *result, const json_t *object)
{
	const json_t *exit_code = json_object_get(object, "exit_code");
	result->outcome = index_of(json_object_get(object, "outcome"), outcome_names, OUTCOME_COUNT,
				   OUTCOME_UNAVAILABLE);
	result->limit = index_of(json_object_get(object, "limit"), limit_names, G_N_ELEMENTS(limit_names),
				 LIMIT_NONE);
	result->exit_code = json_is_integer(exit_code) ? (uint8_t)json_integer_value(exit_code) : -1;
	result->signal = (uint8_t)json_integer_value(json_object_get(object, "signal"));
	result->hint = g_strdup(json_string_value(json_object_get(object, "hint")));
	result->notice = g_strdup(json_string_value(json_object_get(object, "notice")));
	result->charts = json_incref(json_object_get(object, "charts"));
}

void result_set_status(struct run_result *result, int wait_status)
{
	if (WIFSIGNALED(wait_status)) {
		result->outcome = OUTCOME_SIGNAL;
		result->signal = WTERMSIG(wait_status);
	} else {
		result->exit_code = WEXITSTATUS(wait_status);
		result->outcome = result->exit_code == 0 ? OUTCOME_OK : OUTCOME_ERROR;
	}
}

void result_set_error(struct run_result *result, const char *name, const char *value)
{
	json_decref(result->error);
	result->error = json_pack("{ss so ss}", "name", name, "value", text_or_null(value), "traceback", "");
}

void result_set_unavailable(struct run_result *result, const struct error *error)
{
	result->outcome = OUTCOME_UNAVAILABLE;
	g_free(result->hint);
	result->hint = g_strdup(error->message);
}

bool result_prepare_retry(struct run_result *result, bool idempotent)
{
	if (result->outcome != OUTCOME_UNAVAILABLE || (result->started && !idempotent))
		return false;
	json_t *attempts = g_steal_pointer(&result->attempts);
	char *notice = g_steal_pointer(&result->notice);
	run_result_clear(result);
	result->attempts = attempts;
	result->notice = notice;
	return true;
}

void result_reset(struct run_result *result)
{
	cleanup_result struct run_result blank = RUN_RESULT_INIT;
	result_adopt(result, &blank);
}

void result_adopt(struct run_result *result, struct run_result *other)
{
	struct run_result next = *other;
	*other = *result;
	g_free(next.cwd);
	g_free(next.notice);
	json_decref(next.attempts);
	next.cwd = g_steal_pointer(&other->cwd);
	next.notice = g_steal_pointer(&other->notice);
	next.attempts = g_steal_pointer(&other->attempts);
	next.backend = other->backend;
	next.state = other->state;
	next.cell = other->cell;
	next.restored_cell = other->restored_cell;
	next.started |= other->started;
	*result = next;
}

void notice_add(char **notice, const char *sentence)
{
	if (!sentence || (*notice && strstr(*notice, sentence)))
		return;
	g_autofree char *earlier = *notice;
	*notice = earlier ? g_strjoin(" ", earlier, sentence, NULL) : g_strdup(sentence);
}

static void append(json_t **list, json_t *item)
{
	if (!*list)
		*list = json_array();
	json_array_append_new(*list, item);
}

void result_add_attempt(struct run_result *result, const char *method, enum outcome outcome,
			const char *detail)
{
	append(&result->attempts,
	       json_pack("{ss? ss ss so}", "backend", result->backend, "method", method, "outcome",
			 outcome_names[outcome], "detail", text_or_null(detail)));
}

json_t *event_too_large(void)
{
	return json_pack("{ss}", "type", "too_large");
}

json_t *event_parse(const char *line, size_t size)
{
	struct error error;
	g_autoptr(json_t) event = json_text_load(line, size, JSON_ALLOW_NUL, EVENT_MAX_VALUES, &error);
	if (!event && error.kind != ERROR_INVALID)
		return event_too_large();
	return json_is_string(json_object_get(event, "type")) ? g_steal_pointer(&event) : NULL;
}

static json_t *string_field(const json_t *event, const char *name, size_t limit_bytes)
{
	json_t *field = json_object_get(event, name);
	const char *text = json_string_value(field);
	if (json_string_length(field) > limit_bytes)
		return text_to_json(text, text_whole_length(text, limit_bytes));
	return json_is_string(field) ? json_incref(field) : json_string("");
}

static void replace(json_t **field, json_t *value)
{
	json_decref(*field);
	*field = value;
}

static bool names_compile_stage(const json_t *event)
{
	return g_strcmp0(json_string_value(json_object_get(event, "stage")), "compile") == 0;
}

bool result_add_event(struct run_result *result, json_t *event, size_t size)
{
	const char *type = json_string_value(json_object_get(event, "type"));
	json_t *data = json_object_get(event, "data");
	json_t *chart = json_object_get(event, "chart");

	if (g_strcmp0(type, "error") == 0) {
		replace(&result->error,
			json_pack("{so so so}", "name", string_field(event, "name", ERROR_NAME_BYTES),
				  "value", string_field(event, "value", ERROR_VALUE_BYTES), "traceback",
				  string_field(event, "traceback", ERROR_TRACEBACK_BYTES)));
		result->did_not_compile = names_compile_stage(event);
		cause_read_event(result, event);
		return true;
	}
	if (g_strcmp0(type, "stage") == 0) {
		result->did_not_compile = names_compile_stage(event);
		return false;
	}
	if (g_strcmp0(type, "pipeline") == 0) {
		replace(&result->pipeline, json_incref(json_object_get(event, "exit_codes")));
		return false;
	}
	if (g_strcmp0(type, "left_out") == 0) {
		g_autofree char *sentence = g_strdup_printf(
			"Charts past %d MiB in all, or past the sandbox's room for them, were left out.",
			REPORT_MAX_BYTES >> 20);
		notice_add(&result->notice, sentence);
		return false;
	}
	if (result->event_bytes + size > REPORT_MAX_BYTES) {
		g_autofree char *sentence =
			g_strdup_printf("Charts, displays and values past %d MiB in all were left out.",
					REPORT_MAX_BYTES >> 20);
		notice_add(&result->notice, sentence);
		return false;
	}
	size_t footprint = result->event_footprint + json_footprint(event);
	if (g_strcmp0(type, "too_large") == 0 || footprint > EVENTS_MAX_FOOTPRINT_BYTES ||
	    reservation_raise(&result->event_memory, footprint, &(struct error){ 0 }) < 0) {
		notice_add(&result->notice,
			   "Some charts, displays or values were left out, because they would "
			   "take too much of Sandlot's own memory.");
		return false;
	}
	if (g_strcmp0(type, "value") == 0) {
		replace(&result->value, string_field(event, "text", REPORT_MAX_BYTES));
		replace(&result->value_data, json_is_object(data) ? json_incref(data) : NULL);
	} else if (g_strcmp0(type, "display") == 0 && json_is_object(data)) {
		append(&result->displays, json_incref(data));
	} else if (g_strcmp0(type, "chart") == 0 && json_is_object(chart)) {
		append(&result->charts, json_incref(chart));
	} else {
		return false;
	}
	result->event_bytes += size;
	result->event_footprint = footprint;
	return true;
}
