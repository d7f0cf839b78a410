#include "sandbox/core/history.h"

#include <string.h>

#include "util/tokens.h"

enum {
	ID_RANDOM_DIGITS = 16,
	HEADLINE_BYTES = 120,
	TEXT_BYTES = 32 << 10,           /* of the code, and of each stream */
	RICH_BYTES = 2 << 20,            /* of a run's charts, displays and value */
	RICH_FOOTPRINT_BYTES = 16 << 20, /* of those in memory, since each reader parses them anew */
	TOTAL_BYTES = 32 << 20,
};

/*
 * One run, which never changes. The result is kept as text, so that its size is known and no caller shares
 * its parts.
 */
struct entry {
	char *id;
	uint64_t tenant;
	char *sandbox_id;
	const char *kind;
	int64_t ended_us;
	int64_t duration_us;
	enum outcome outcome;
	size_t attempts;
	GString *code;
	GString *result;
	bool clipped;
};

struct history {
	unsigned max_runs;
	char id_prefix[16];
	GMutex lock;
	GQueue entries; /* newest first */
	size_t total_bytes;
};

static void entry_free(void *value)
{
	struct entry *entry = value;
	g_free(entry->id);
	g_free(entry->sandbox_id);
	g_string_free(entry->code, TRUE);
	g_string_free(entry->result, TRUE);
	g_free(entry);
}

static size_t entry_size(const struct entry *entry)
{
	return entry->code->allocated_len + entry->result->allocated_len;
}

struct history *history_new(unsigned max_runs, unsigned server_number)
{
	struct history *history = g_new0(struct history, 1);
	history->max_runs = max_runs;
	g_snprintf(history->id_prefix, sizeof(history->id_prefix), "%ur", server_number);
	g_mutex_init(&history->lock);
	return history;
}

void history_free(struct history *history)
{
	g_queue_clear_full(&history->entries, entry_free);
	g_mutex_clear(&history->lock);
	g_free(history);
}

static void keep_code(struct entry *entry, const struct run_request *request)
{
	g_autofree char *command_line = request->program ? g_strjoinv(" ", request->argv) : NULL;
	size_t size = command_line ? strlen(command_line) : 0;
	const char *text = command_line ?: g_bytes_get_data(request->code ?: request->command ?: request->task, &size);
	entry->clipped = size > TEXT_BYTES;
	entry->code =
		g_string_new_len(text, (gssize)(entry->clipped ? text_whole_length(text, TEXT_BYTES) : size));
}

static void keep_result(struct entry *entry, const struct run_result *result)
{
	struct run_result part = *result;
	if (result->event_bytes > RICH_BYTES || result->event_footprint > RICH_FOOTPRINT_BYTES) {
		part.charts = part.displays = part.value = part.value_data = NULL;
		entry->clipped = true;
	}
	g_autoptr(json_t) object = run_result_to_json_within(&part, TEXT_BYTES);
	entry->result = json_to_line(object);
}

void history_add(struct history *history, uint64_t tenant, const char *sandbox_id,
		 const struct run_request *request, const struct run_result *result)
{
	if (history->max_runs == 0)
		return;
	struct entry *entry = g_new(struct entry, 1);
	*entry = (struct entry){
		.id = token_new(history->id_prefix, ID_RANDOM_DIGITS),
		.tenant = tenant,
		.sandbox_id = g_strdup(sandbox_id),
		.kind = request->context ? "cell"
			: request->task  ? "task"
			: request->code  ? "code"
					 : "command",
		.ended_us = g_get_real_time(),
		.duration_us = result->duration_us,
		.outcome = result->outcome,
		.attempts = json_array_size(result->attempts),
	};
	keep_code(entry, request);
	keep_result(entry, result);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	g_queue_push_head(&history->entries, entry);
	history->total_bytes += entry_size(entry);
	while (history->entries.length > history->max_runs || history->total_bytes > TOTAL_BYTES) {
		struct entry *oldest = g_queue_pop_tail(&history->entries);
		history->total_bytes -= entry_size(oldest);
		entry_free(oldest);
	}
}

static json_t *summarise(const struct entry *entry)
{
	const char *line = entry->code->str + strspn(entry->code->str, " \t\r\n");
	size_t length = text_whole_length(line, MIN(strcspn(line, "\r\n"), HEADLINE_BYTES));
	/* clang-format off */
	return json_pack("{ss ss? ss so ss so sf sI}",
		"id", entry->id,
		"sandbox", entry->sandbox_id,
		"kind", entry->kind,
		"headline", text_to_json(line, length),
		"outcome", outcome_names[entry->outcome],
		"ended_at", time_to_json(entry->ended_us),
		"duration_ms", (double)entry->duration_us / 1000,
		"attempt_count", (json_int_t)entry->attempts);
	/* clang-format on */
}

json_t *history_list(struct history *history, uint64_t tenant, const char *sandbox_id, unsigned limit)
{
	json_t *items = json_array();
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	for (GList *link = history->entries.head; link && json_array_size(items) < limit; link = link->next) {
		const struct entry *entry = link->data;
		if (entry->tenant == tenant && (!sandbox_id || g_strcmp0(entry->sandbox_id, sandbox_id) == 0))
			json_array_append_new(items, summarise(entry));
	}
	return items;
}

json_t *history_find(struct history *history, uint64_t tenant, const char *id, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	for (GList *link = history->entries.head; link; link = link->next) {
		const struct entry *entry = link->data;
		if (entry->tenant != tenant || !g_str_equal(entry->id, id))
			continue;
		json_t *run = summarise(entry);
		json_object_set_new(run, "code", text_to_json(entry->code->str, entry->code->len));
		json_object_set_new(run, "clipped", json_boolean(entry->clipped));
		json_object_set_new(run, "result",
				    json_loadb(entry->result->str, entry->result->len, JSON_ALLOW_NUL, NULL));
		return run;
	}
	error_set(error, ERROR_NOT_FOUND, "no run %.64s: only the latest %u are kept", id, history->max_runs);
	return NULL;
}
