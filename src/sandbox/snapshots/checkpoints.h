/*
 * Checkpoints: the snapshots that a sandbox keeps of itself, to roll back to. Each is named
 * "SANDBOX_ID/LABEL", so that a label never replaces a snapshot made by someone else, and sandboxes that
 * share a state directory keep theirs apart. A checkpoint is described as a snapshot is. Any thread may call.
 */
#pragma once

#include "sandbox/core/registry.h"

enum {
	CHECKPOINTS_KEPT = 10 /* for each sandbox */
};

/* Whose checkpoints a call is about. It borrows all that it points to. */
struct checkpoint_owner {
	struct registry *registry;
	uint64_t tenant;
	struct sandbox *sandbox;
};

/*
 * Saves the sandbox's files, replacing any checkpoint with the same @label. With NULL, the label is the next
 * number. The checkpoint is deleted after a week unused. Call checkpoints_drop_oldest afterwards.
 */
json_t *checkpoint_create(const struct checkpoint_owner *owner, const char *label, struct error *error);

/* Deletes all but the latest CHECKPOINTS_KEPT, and returns an array of those that it deleted. */
json_t *checkpoints_drop_oldest(const struct checkpoint_owner *owner, struct error *error);

/* Finds one by its label or snapshot id; with NULL, the latest. The error lists the labels that exist. */
json_t *checkpoint_find(const struct checkpoint_owner *owner, const char *label, struct error *error);

/* Points into @checkpoint. */
const char *checkpoint_label(const json_t *checkpoint);
