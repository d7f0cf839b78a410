/*
 * The OCI images of a state directory, which is @home below. Each is unpacked once, in IMAGES_FOLDER under
 * the digest of its configuration, and has any number of names. Any thread of any process may call.
 */
#pragma once

#include "backend/image.h"
#include "util/text.h"

/* @name is NAME[:TAG], or an id or its first 12 digits. While the result is held, it cannot be removed. */
struct image *images_find(const char *home, const char *name, struct error *error);

/* Sets *@image to the one that the sandbox's or snapshot's @folder was made on, or NULL for the host's. */
int images_find_pinned(const char *home, const char *folder, struct image **image, struct error *error);

/* As {id, names, user, env, python, size_bytes, created_at}. */
json_t *images_describe(const char *home, const char *name, struct error *error);

/* An array of those, oldest first. */
json_t *images_list(const char *home, struct error *error);
