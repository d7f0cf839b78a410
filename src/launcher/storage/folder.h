/*
 * A box's folder on the host. It is made in SCRATCH_FOLDER and is removed with the box, unless the client has
 * moved it to SANDBOXES_FOLDER. A lock on it marks it as in use, so a sweep can tell what a crash left
 * behind.
 */
#pragma once

#include "base/error.h"
#include "base/layout.h"
#include "launcher/protocol/requests.h"

/* A subfolder of a box's folder, and where the box mounts it. */
struct folder_part {
	const char *name;
	const char *target;
};

enum {
	FOLDER_PART_COUNT = 3
};
extern const struct folder_part folder_parts[FOLDER_PART_COUNT];

/*
 * Chooses a new box's @name, and opens its folder: the one in SANDBOXES_FOLDER, or a new, locked one if
 * @kept_name is "".
 */
int folder_open(int state_fd, const char *kept_name, char name[SANDBOX_NAME_SIZE], struct error *error);

/*
 * As folder_open, but takes over a staging dir in SCRATCH_FOLDER, which the client has filled and holds a
 * shared lock on.
 */
int folder_adopt(int state_fd, const char *staging_name, char name[SANDBOX_NAME_SIZE], struct error *error);

/* Names and returns a new, locked scratch folder with nothing in it. Any process may call. */
int folder_open_empty(int state_fd, char name[SANDBOX_NAME_SIZE], struct error *error);

/* Removes the scratch folder @name, if it is still there. A child does it if that may take long. */
void folder_discard(int state_fd, const char *name, int folder_fd);

/* Discards every scratch folder that nobody holds. */
void folders_sweep(int state_fd);
