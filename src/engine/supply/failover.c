#include "engine/supply/failover.h"

#include <string.h>

#include "engine/supply/pool.h"

enum {
	LOSSES_TO_SHUN = 2
};

/* Why @lane is not to be asked now, or NULL. */
static const char *reason_to_pass(const struct engine *engine, const struct backend_entry *lane,
				  unsigned shunned)
{
	if (!lane->backend)
		return lane->failure.message;
	bool is_last = true;
	for (const struct backend_entry *later = lane + 1; later < engine->backends + engine->backend_count;
	     later++)
		is_last &= !later->backend;
	if (!is_last && shunned & 1U << (lane - engine->backends))
		return "this call has twice lost its sandbox there";
	/* A local back end fails quickly, so there is nothing to gain by sparing the last. */
	if ((!is_last || lane->kind->is_remote) && breaker_is_open(lane->breaker))
		return "its breaker is open, after failures to make a sandbox";
	return NULL;
}

static void tell_of_limits(const struct backend_entry *lane, const struct box_params *order,
			   struct attempt_log *attempts)
{
	const char *caveat = lane->backend->ops->caveat;
	if (caveat && memcmp(&order->limits, &sandbox_spec_defaults.limits, sizeof(order->limits)) != 0)
		attempt_log_add_notice(attempts, "The sandbox is on %s. %s", lane->kind->name, caveat);
}

static struct box *ask(struct backend_entry *lane, const struct box_params *order, uint64_t tenant,
		       enum warm_flavour worker, struct attempt_log *attempts, struct error *error)
{
	const struct backend_ops *ops = lane->backend->ops;
	const char *name = lane->kind->name;
	if (ops->check_params && ops->check_params(lane->backend, order, error) < 0) {
		attempt_log_add(attempts, name, "skip", OUTCOME_ERROR, error->message);
		return NULL;
	}
	struct box *box = pool_take(lane->pool, order, tenant, worker, error);
	/* What is wrong with one caller's image or files must not move everyone's work. */
	if (box || (ops->is_remote ? error->kind != ERROR_TOO_LARGE : !order->image && !order->kept_name))
		breaker_note(lane->breaker, box ? NULL : error);
	if (box) {
		tell_of_limits(lane, order, attempts);
		return box;
	}
	bool is_refusal = ops->is_remote && !is_outage(error);
	attempt_log_add(attempts, name, "create", is_refusal ? OUTCOME_ERROR : OUTCOME_UNAVAILABLE,
			error->message);
	if (is_refusal)
		attempt_log_add_notice(attempts, "The back end %s was passed over: %s.", name,
				       error->message);
	/* The caller's own key and request were good. */
	if (ops->is_remote)
		error->kind = ERROR_UNAVAILABLE;
	return NULL;
}

struct box *failover_take(struct engine *engine, const struct box_params *order, uint64_t tenant,
			  enum warm_flavour worker, struct attempt_log *attempts, struct error *error)
{
	attempt_log_clear(attempts);
	unsigned shunned = atomic_exchange(&attempts->shunned, 0);
	g_autoptr(GString) causes = NULL;
	for (struct backend_entry *lane = engine->backends; lane < engine->backends + engine->backend_count;
	     lane++) {
		if (engine->only_backend && lane != engine->only_backend)
			continue;
		const char *reason = reason_to_pass(engine, lane, shunned);
		struct box *box = reason ? NULL : ask(lane, order, tenant, worker, attempts, error);
		if (box)
			return box;
		if (reason) {
			attempt_log_add(attempts, lane->kind->name, "skip", OUTCOME_UNAVAILABLE, reason);
			error_set(error, ERROR_UNAVAILABLE, "%s", reason);
		}
		causes = causes ? g_string_append(causes, "; ") : g_string_new(NULL);
		if (lane->kind->is_remote || (engine->backend_count > 1 && !engine->only_backend))
			g_string_append_printf(causes, "%s: ", lane->kind->name);
		g_string_append(causes, error->message);
	}
	g_strlcpy(error->message, causes ? causes->str : "", sizeof(error->message));
	return NULL;
}

void failover_give_up(const struct engine *engine, struct attempt_log *attempts, const struct error *error,
		      struct run_result *result)
{
	size_t told = json_array_size(result->attempts);
	attempt_log_move_to(attempts, result);
	result->backend = engine->backends[engine->backend_count - 1].kind->name;
	result->had_no_box = true;
	result_set_unavailable(result, error);
	if (json_array_size(result->attempts) == told)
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

	/* A remote has been tried more than once already. A box that dies here twice would die on any. */
	bool is_worth_it = result->had_no_box ? tries->count == 1 && !is_remote
					      : tries->lost[index] < LOSSES_TO_SHUN + is_remote;
	if (!is_worth_it || !result_prepare_retry(result, idempotent))
		return false;
	unsigned shunned = 0;
	for (unsigned i = 0; i < engine->backend_count; i++)
		shunned |= (unsigned)(tries->lost[i] >= LOSSES_TO_SHUN) << i;
	attempts->shunned = shunned;
	return true;
}

static json_t *describe(const struct backend_entry *lane)
{
	struct breaker_status status = lane->backend ? breaker_status(lane->breaker)
						     : (struct breaker_status){ .latest = lane->failure };
	const char *state = status.latest.message[0] ? "failing" : "up";
	if (!lane->backend)
		state = "missing";
	else if (status.is_open)
		state = "down";
	else if (status.key_refused)
		state = "key_refused";
	/* clang-format off */
	return json_pack("{ss sb ss ss so ss? sI sI sI}",
		"name", lane->kind->name,
		"remote", lane->kind->is_remote,
		"state", state,
		"breaker", status.is_open ? "open" : "closed",
		"detail", text_or_null(status.latest.message[0] ? status.latest.message : NULL),
		"caveat", lane->backend ? lane->backend->ops->caveat : NULL,
		"created", (json_int_t)status.created,
		"failures", (json_int_t)status.failures,
		"openings", (json_int_t)status.openings);
	/* clang-format on */
}

json_t *failover_describe(struct engine *engine)
{
	json_t *items = json_array();
	for (unsigned i = 0; i < engine->backend_count; i++)
		json_array_append_new(items, describe(&engine->backends[i]));
	return items;
}
