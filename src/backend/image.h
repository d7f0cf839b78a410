/* An OCI image, unpacked in a state directory. It never changes, and any thread may share it. */
#pragma once

#include <glib.h>

#include "launcher/protocol/requests.h"

struct image {
	struct image_key key;
	char *root;           /* its files, on the host. Their content is hostile */
	char **env;           /* NAME=VALUE, with PATH, HOME and USER always among them */
	char *home;           /* as in @env */
	char *workdir;        /* its WORKDIR, or NULL */
	char *python;         /* its path inside, or NULL if it has none */
	bool starts_warm;     /* its C library can load the warm library */
	bool fills_workspace; /* it has files in SANDBOX_WORKSPACE */
	int lock_fd;          /* keeps it from being removed; or -1 */
};

struct image *image_new(void);

/* Both accept NULL. */
struct image *image_ref(const struct image *image);
void image_unref(struct image *image);

static inline void image_unref_indirect(struct image **image)
{
	image_unref(*image);
}
#define cleanup_image __attribute__((cleanup(image_unref_indirect)))

/* A copy that does not keep the image from being removed. */
struct image *image_copy_unlocked(const struct image *image);

/* Adapts @base, an environment for the host root, to @image. The caller frees the result. */
char **image_environment(const struct image *image, char **base);
