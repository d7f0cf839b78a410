/* The requests that the launcher takes, and its replies. It checks every field. */
#pragma once

#include "base/error.h"
#include "base/id_map.h"
#include "base/resource_limits.h"
#include "launcher/protocol/volume_mount.h"

enum {
	SANDBOX_NAME_SIZE = 48,
	IMAGE_ID_SIZE = 65
};

/* An OCI image in IMAGES_FOLDER. */
struct image_key {
	char id[IMAGE_ID_SIZE]; /* in hex; or "" for the host root */
	bool many_ids;          /* its files keep their several owners, through a range of ids */
	bool has_own_tmp;       /* it has files in /tmp, so the box's "tmp" folder is not mounted there */
	uint32_t uid, gid;      /* its user, who is the launcher's identity on the host */
	struct groups groups;   /* the user's, where there are many ids */
	uint64_t edition;       /* differs each time that the image is unpacked */
};

enum launcher_op {
	/* On the launcher's socket: */
	LAUNCHER_CREATE, /* with a channel, the lease. The box lives until the lease is closed */
	LAUNCHER_SWEEP,  /* remove the scratch folders that nobody holds */
	LAUNCHER_COPY,   /* with a channel, a box's folder and an empty one; at most the disk limit */
	/* On a lease: */
	LAUNCHER_MEMORY,   /* with a channel, which gets a `struct memory_use` */
	LAUNCHER_STANDBYS, /* with a channel, closed after the first ranking; ranking then goes on */
	LAUNCHER_ROOT,     /* with a channel, which gets an int32_t errno with the box's root folder */
	LAUNCHER_WAKE,     /* processes are about to start, so supervise */
	LAUNCHER_WORKER,   /* with a socket: fork a warm Python into the box, to greet on it */
};

enum warm_flavour {
	WARM_BARE,
	WARM_DATA,
	WARM_FLAVOUR_COUNT,
	WARM_NONE = WARM_FLAVOUR_COUNT
};

struct launcher_request {
	uint32_t op;
	uint32_t flavour;
	uint64_t tenant; /* a warm parent serves only one tenant */
	struct limits limits;
	struct image_key image;
	struct volume_mounts volumes;
	char staging_name[SANDBOX_NAME_SIZE]; /* a folder of SCRATCH_FOLDER to take over as its own; or "" */
	/* A folder of SANDBOXES_FOLDER to use; or "" for a new one in scratch. */
	char kept_name[SANDBOX_NAME_SIZE];
};

/*
 * Checks the form of a LAUNCHER_CREATE, whose fields can then be used as they are. It does not check that
 * what they name exists.
 */
int launcher_check_creation(const struct launcher_request *request, struct error *error);

/* The first frame on a lease, with the guest's control socket. Any later one is a `struct breaches`. */
struct launcher_reply {
	uint32_t failed;
	char name[SANDBOX_NAME_SIZE]; /* of its cgroups, and of its scratch folder */
	struct error error;
};

struct copy_reply {
	uint32_t failed;
	uint64_t bytes; /* as the disk limit counts them */
	struct error error;
};
