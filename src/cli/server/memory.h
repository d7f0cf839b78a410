/*
 * Limits on the memory that a long-lived process holds for its clients, and returning freed memory to the
 * system.
 */
#pragma once

#include "cli/common/options.h"

/* Call before any thread starts. */
int memory_configure(const struct options *options, struct error *error);

/* Large blocks go back as they are freed. Call this now and then for the small ones. */
void memory_trim(void);
