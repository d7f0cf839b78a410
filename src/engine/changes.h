/* Which of the workspace's files a run created, changed or removed. */
#pragma once

#include "engine/result.h"

struct inventory {
	GHashTable *files; /* NULL if none was taken */
	bool partial;
	bool has_shut_folder; /* one that its owner may not read, so the walk may have seen nothing in it */
};

/* With @workspace_fd -1, takes none, and no changes are listed. */
struct inventory inventory_take(int workspace_fd);
void inventory_clear(struct inventory *inventory);
#define cleanup_inventory __attribute__((cleanup(inventory_clear)))

/* Sets the result's `files` and `files_truncated`. */
void inventory_list_changes(const struct inventory *before, int workspace_fd, struct run_result *result);
