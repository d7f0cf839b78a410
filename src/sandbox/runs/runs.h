/*
 * Runs under the registry: in a long-lived sandbox, or one-shot in a box of their own. Each is counted and
 * added to the history. Any thread may call.
 */
#pragma once

#include "sandbox/core/registry.h"

/*
 * One run in the foreground, as engine_run. If the box dies, code that cannot have started, or is
 * `idempotent`, is tried once more in a rebuilt box. The result's `notice` says what was lost when an earlier
 * instance ended.
 */
int sandbox_run(struct sandbox *sandbox, const struct run_request *request, const struct run_io *io,
		struct run_result *result, struct error *error);

/* Like sandbox_run, but only in @use's instance, so with no second try. @request must have been checked. */
int sandbox_use_run(const struct sandbox_use *use, const struct run_request *request, const struct run_io *io,
		    struct run_result *result, struct error *error);

/*
 * Returns a sentence on what was lost when the sandbox's last instance ended, or NULL. Each loss is reported
 * once: here, or as a run's `notice`.
 */
const char *sandbox_use_take_notice(const struct sandbox_use *use);

/* engine_run, counted against the limit on running sandboxes. */
int registry_run_once(struct registry *registry, uint64_t tenant, const struct sandbox_spec *spec,
		      const struct run_request *request, const struct run_io *io, struct run_result *result,
		      struct error *error);
