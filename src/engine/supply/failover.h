/*
 * Choosing among the back ends, trying again when one fails, and reporting their state. docs/recovery.md has
 * the rules.
 */
#pragma once

#include "engine/supply/engine.h"

/*
 * Returns a box from the first back end that can make one. @attempts is cleared, and then gets each back end
 * that was skipped or failed, with the reason. @worker is as for pool_take.
 */
struct box *failover_take(struct engine *engine, const struct box_params *params, uint64_t tenant,
			  enum warm_flavour worker, struct attempt_log *attempts, struct error *error);

/* Makes @result say that no box could be had, for the reasons in @attempts and @error. */
void failover_give_up(const struct engine *engine, struct attempt_log *attempts, const struct error *error,
		      struct run_result *result);

/* One call's tries. It starts zeroed. */
struct tries {
	unsigned count;
	int lost[MAX_BACKENDS];
};

/*
 * After a try: whether to make another, for which @result is then cleared. A back end on which this call has
 * twice lost a box is marked in @attempts to be avoided. Unlike a breaker, that affects no other caller.
 */
bool failover_try_again(const struct engine *engine, struct tries *tries, bool idempotent,
			struct attempt_log *attempts, struct run_result *result);

/* An array, as GET /v1/backends has it. */
json_t *failover_describe(struct engine *engine);
