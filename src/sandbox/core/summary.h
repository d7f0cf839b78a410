/* A sandbox's record as JSON, for another server of the cluster to show in a list. */
#pragma once

#include "sandbox/core/registry.h"

json_t *sandbox_summary_write(struct sandbox *sandbox);

/* The result is in no registry, and may only be described and released. NULL if @summary cannot be read. */
struct sandbox *sandbox_summary_read(struct registry *registry, json_t *summary);

int64_t sandbox_created_us(const struct sandbox *sandbox);
