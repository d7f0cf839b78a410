#pragma once

#include "base/error.h"

/* Allows reading beneath the root, and writing beneath the sandbox's writable places alone. */
int landlock_enforce(struct error *error);
