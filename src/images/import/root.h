/*
 * Private to this folder: writing an image's files. Every path is resolved as if the root were the host's
 * own, and its last step is never followed, so nothing that a layer holds can lead outside.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/error.h"
#include "launcher/ids/id_range.h"

struct root {
	int fd;
	struct id_range range; /* without one, every file is ours */
	uint64_t bytes, max_bytes;
	uint64_t entries;
};

/* Where a path leads in the root: its open parent folder, and its last step. */
struct root_entry {
	int folder_fd;
	char *name; /* "" for the root itself */
};

#define ROOT_ENTRY_INIT                                                                                      \
	{                                                                                                    \
		.folder_fd = -1                                                                              \
	}
void root_entry_clear(struct root_entry *location);
#define cleanup_root_entry __attribute__((cleanup(root_entry_clear)))

/* With @make, missing folders on the way are made. A path with ".." in it is EINVAL. */
int root_find(struct root *root, const char *path, bool make, struct root_entry *location);

/* Counts one more entry, of @size, against the caps. */
int root_charge(struct root *root, uint64_t size, struct error *error);

/* The offset in the id range for one of the image's ids. Ids beyond the range become nobody. */
unsigned root_offset_of(uint64_t id);

int root_set_owner(const struct root *root, const struct root_entry *location, uint64_t uid, uint64_t gid);

/* Leaves a folder that is there, and replaces anything else. Returns 1 if it made one. */
int root_entry_make_folder(const struct root_entry *location);

/* Replaces whatever is there, and returns the new file. */
int root_entry_make_file(const struct root_entry *location);
