/* A sandbox as another server sees it in a list: its record, with nothing behind it. */
#pragma once

#include "sandbox/core/registry.h"

json_t *likeness_write(struct sandbox *sandbox);

/* The result is in no registry, and may only be described and released. NULL if @likeness cannot be read. */
struct sandbox *likeness_read(struct registry *registry, json_t *likeness);

int64_t sandbox_created_us(const struct sandbox *sandbox);
