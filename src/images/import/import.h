/* Adding images to a state directory, @home, and removing them. Any thread of any process may call. */
#pragma once

#include "images/images.h"

/*
 * What a server's callers may do. A pull reaches the network, and a build runs code. Each level includes
 * those before it.
 */
enum image_rights {
	IMAGE_RIGHTS_NONE,
	IMAGE_RIGHTS_PULL, /* and import, and remove */
	IMAGE_RIGHTS_BUILD,
	IMAGE_RIGHTS_COUNT
};

extern const char *const image_rights_names[IMAGE_RIGHTS_COUNT];

#define IMAGE_DEFAULT_MAX_BYTES (32ULL << 30)
#define IMAGE_CONTEXT_MAX_BYTES (32 << 20) /* of a build's files, sent through a door */

struct image_policy {
	enum image_rights rights;
	uint64_t max_bytes;
};

enum image_source {
	IMAGE_FROM_REGISTRY, /* @from is a reference such as docker.io/library/debian:12 */
	IMAGE_FROM_PODMAN,   /* @from is a name in Podman's store */
	/* @from is a file of `docker save`, an OCI archive or layout, or a tar of a root. */
	IMAGE_FROM_ARCHIVE,
	IMAGE_FROM_BUILD, /* @from is a folder, the context of @containerfile */
};

struct image_params {
	enum image_source source;
	const char *from;
	const char *containerfile; /* a path, or NULL for the context's own */
	const char *name;          /* or NULL for the source's, where it has one */
	bool insecure;             /* allow a registry without a valid certificate, or without TLS */
	bool is_untrusted;         /* the Containerfile is a caller's, so no step may be the host's root */
	bool offline;              /* build with no network */
	uint64_t max_bytes;        /* once unpacked */
	int log_fd;                /* gets the tools' output; 0 for none */
	int cancel_fd;             /* the work is given up if this hangs up; 0 for none */
};

/* Returns what images_describe would. A door must first check its `enum image_rights`. */
json_t *images_add(const char *home, const struct image_params *params, struct error *error);

/*
 * Removes a name, and the image too if that was its last. ERROR_CONFLICT if a sandbox or snapshot uses the
 * image.
 */
int images_remove(const char *home, const char *name, struct error *error);

/*
 * Like images_remove, but also deletes the sandbox files that `sandlot mcp` keeps on the image. Those have no
 * record through which a user could delete them.
 */
int images_purge(const char *home, const char *name, struct error *error);

/* The path of a build's Containerfile, or NULL. The caller frees it. */
char *images_find_containerfile(const struct image_params *params, struct error *error);
