/*
 * Each `sandlot mcp` that uses a project's files holds a shared lock on them, so that none rolls the files
 * back while another is using them. The kernel releases the lock however the process ends. Any thread may
 * call.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct project_lock;

/* Takes the shared lock, waiting while another process holds it exclusively. */
struct project_lock *project_lock_open(const char *state_dir, const char *sandbox_id, struct error *error);

/* The rest accept NULL, which stands for files that no other process uses. */

void project_lock_close(struct project_lock *lock);

bool project_lock_has_others(const struct project_lock *lock);

/* Keeps other processes out until project_lock_share. ERROR_CONFLICT if one has the files open. */
int project_lock_exclude(struct project_lock *lock, struct error *error);
void project_lock_share(struct project_lock *lock);
