/*
 * The OCI images of a state directory, which is @home below. Each is unpacked once, in IMAGES_FOLDER under
 * the digest of its configuration, and has any number of names. Any thread of any process may call.
 */
#pragma once

#include "backend/image.h"
#include "util/text.h"

/*
 * @name is NAME[:TAG], or an id or its first 12 digits. The image cannot be removed until the result is
 * released.
 */
struct image *images_find(const char *home, const char *name, struct error *error);

/* Sets *@image to the image that a sandbox's or snapshot's @folder was made on; NULL for the host root. */
int images_find_pinned(const char *home, const char *folder, struct image **image, struct error *error);

/* As {id, names, user, env, python, size_bytes, created_at}. */
json_t *images_describe(const char *home, const char *name, struct error *error);

/* An array of what images_describe returns, oldest first. */
json_t *images_list(const char *home, struct error *error);
