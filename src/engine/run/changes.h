/* Which of the workspace's files a run created, changed or removed. */
#pragma once

#include "base/tree.h"
#include "engine/model/result.h"

/* The workspace's files as they were before a run. */
struct inventory {
	GHashTable *files; /* from path to size and times; NULL if no inventory was taken */
	int64_t taken_ns;
	bool partial; /* it lacks files: there were too many, or a folder could not be read */
	bool skips_mounts;
	bool lists_all; /* as the request's `all_files` */
};

/* With @workspace_fd -1 the inventory is empty, and no changes are listed. */
struct inventory inventory_take(int workspace_fd, bool lists_all, bool skips_mounts);
void inventory_clear(struct inventory *inventory);
#define cleanup_inventory __attribute__((cleanup(inventory_clear)))

/* Whether an entry of a later walk of the workspace is new or changed. @before was taken with @lists_all. */
bool inventory_has_changed(const struct inventory *before, const struct tree_entry *entry);

/* Sets the result's `files` and `files_truncated`. Call it once for an inventory. */
void inventory_list_changes(struct inventory *before, int workspace_fd, struct run_result *result);
