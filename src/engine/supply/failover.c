#include "engine/supply/failover.h"

#include <string.h>

#include "engine/supply/pool.h"

enum {
	LOSSES_TO_AVOID = 2
};

/* Why @entry should be skipped now, or NULL. */
static const char *reason_to_skip(const struct engine *engine, const struct backend_entry *entry,
				  unsigned avoided)
{
	if (!entry->backend)
		return entry->failure.message;
	bool is_last = true;
	for (const struct backend_entry *later = entry + 1; later < engine->backends + engine->backend_count;
	     later++)
		is_last &= !later->backend;
	if (!is_last && avoided & 1U << (entry - engine->backends))
		return "this call has twice lost its sandbox there";
	/* A local back end fails quickly, so the last in the list is tried even with its breaker open. */
	if ((!is_last || entry->kind->is_remote) && breaker_is_open(entry->breaker))
		return "its breaker is open, after failures to make a sandbox";
	return NULL;
}

static void add_caveat_notice(const struct backend_entry *entry, const struct box_params *params,
			      struct attempt_log *attempts)
{
	const char *caveat = entry->backend->ops->caveat;
	if (caveat && memcmp(&params->limits, &sandbox_spec_defaults.limits, sizeof(params->limits)) != 0)
		attempt_log_add_notice(attempts, "The sandbox is on %s. %s", entry->kind->name, caveat);
}

static struct box *try_backend(struct backend_entry *entry, const struct box_params *params, uint64_t tenant,
			       enum warm_flavour worker, struct attempt_log *attempts, struct error *error)
{
	const struct backend_ops *ops = entry->backend->ops;
	const char *name = entry->kind->name;
	if (ops->check_params && ops->check_params(entry->backend, params, error) < 0) {
		attempt_log_add(attempts, name, "skip", OUTCOME_ERROR, error->message);
		return NULL;
	}
	struct box *box = pool_take(entry->pool, params, tenant, worker, error);
	/* A fault in one caller's image or files must not open the breaker for everyone. */
	if (box || (ops->is_remote ? error->kind != ERROR_TOO_LARGE : !params->image && !params->kept_name))
		breaker_record(entry->breaker, box ? NULL : error);
	if (box) {
		add_caveat_notice(entry, params, attempts);
		return box;
	}
	bool is_refusal = ops->is_remote && !is_outage(error);
	attempt_log_add(attempts, name, "create", is_refusal ? OUTCOME_ERROR : OUTCOME_UNAVAILABLE,
			error->message);
	if (is_refusal)
		attempt_log_add_notice(attempts, "The back end %s was passed over: %s.", name,
				       error->message);
	/* A remote service refuses Sandlot's key or request, not the caller's, so do not blame the caller. */
	if (ops->is_remote)
		error->kind = ERROR_UNAVAILABLE;
	return NULL;
}

struct box *failover_take(struct engine *engine, const struct box_params *params, uint64_t tenant,
			  enum warm_flavour worker, struct attempt_log *attempts, struct error *error)
{
	attempt_log_clear(attempts);
	unsigned avoided = atomic_exchange(&attempts->avoided, 0);
	g_autoptr(GString) causes = NULL;
	for (struct backend_entry *entry = engine->backends; entry < engine->backends + engine->backend_count;
	     entry++) {
		if (engine->only_backend && entry != engine->only_backend)
			continue;
		const char *reason = reason_to_skip(engine, entry, avoided);
		struct box *box = reason ? NULL : try_backend(entry, params, tenant, worker, attempts, error);
		if (box)
			return box;
		if (reason) {
			attempt_log_add(attempts, entry->kind->name, "skip", OUTCOME_UNAVAILABLE, reason);
			error_set(error, ERROR_UNAVAILABLE, "%s", reason);
		}
		causes = causes ? g_string_append(causes, "; ") : g_string_new(NULL);
		if (entry->kind->is_remote || (engine->backend_count > 1 && !engine->only_backend))
			g_string_append_printf(causes, "%s: ", entry->kind->name);
		g_string_append(causes, error->message);
	}
	g_strlcpy(error->message, causes ? causes->str : "", sizeof(error->message));
	return NULL;
}

void failover_give_up(const struct engine *engine, struct attempt_log *attempts, const struct error *error,
		      struct run_result *result)
{
	size_t earlier_count = json_array_size(result->attempts);
	attempt_log_move_to(attempts, result);
	result->backend = engine->backends[engine->backend_count - 1].kind->name;
	result->had_no_box = true;
	result_set_unavailable(result, error);
	if (json_array_size(result->attempts) == earlier_count)
		result_add_attempt(result, "create", OUTCOME_UNAVAILABLE, error->message);
}

bool failover_try_again(const struct engine *engine, struct tries *tries, bool idempotent,
			struct attempt_log *attempts, struct run_result *result)
{
	if (result->outcome != OUTCOME_UNAVAILABLE || engine->interrupted)
		return false;
	unsigned index = 0;
	while (index + 1 < engine->backend_count &&
	       !g_str_equal(engine->backends[index].kind->name, result->backend))
		index++;
	bool is_remote = engine->backends[index].kind->is_remote;
	tries->count++;
	tries->lost[index]++;

	/*
	 * A remote's create has already been retried. A local box that dies twice would die on any back end,
	 * but two losses on a remote leave one more try, on the next back end if there is one.
	 */
	bool is_worth_it = result->had_no_box ? tries->count == 1 && !is_remote
					      : tries->lost[index] < LOSSES_TO_AVOID + is_remote;
	if (!is_worth_it || !result_prepare_retry(result, idempotent))
		return false;
	unsigned avoided = 0;
	for (unsigned i = 0; i < engine->backend_count; i++)
		avoided |= (unsigned)(tries->lost[i] >= LOSSES_TO_AVOID) << i;
	attempts->avoided = avoided;
	return true;
}

static json_t *describe_backend(const struct backend_entry *entry)
{
	struct breaker_status status = entry->backend ? breaker_status(entry->breaker)
						      : (struct breaker_status){ .latest = entry->failure };
	const char *state = status.latest.message[0] ? "failing" : "up";
	if (!entry->backend)
		state = "missing";
	else if (status.is_open)
		state = "down";
	else if (status.key_refused)
		state = "key_refused";
	/* clang-format off */
	return json_pack("{ss sb ss ss so ss? sI sI sI}",
		"name", entry->kind->name,
		"remote", entry->kind->is_remote,
		"state", state,
		"breaker", status.is_open ? "open" : "closed",
		"detail", text_or_null(status.latest.message[0] ? status.latest.message : NULL),
		"caveat", entry->backend ? entry->backend->ops->caveat : NULL,
		"created", (json_int_t)status.created,
		"failures", (json_int_t)status.failures,
		"openings", (json_int_t)status.openings);
	/* clang-format on */
}

json_t *failover_describe(struct engine *engine)
{
	json_t *items = json_array();
	for (unsigned i = 0; i < engine->backend_count; i++)
		json_array_append_new(items, describe_backend(&engine->backends[i]));
	return items;
}
