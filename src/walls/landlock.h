/* The Landlock wall. Private to this folder: walls_raise applies it. */
#pragma once

#include "base/error.h"

/* Allows reading beneath the root, and writing only beneath the paths in SANDBOX_WRITABLE_LIST. */
int landlock_enforce(struct error *error);
