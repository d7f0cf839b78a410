/* What a launcher is started with. It holds for every box of that launcher. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	MAX_HOST_MOUNTS = 32
};

/* Both paths are absolute, and free of links and dots. */
struct host_mount {
	const char *source;
	const char *target;
	bool writable;
	bool in_host_root; /* holds an interpreter, so it is part of the host root that warm parents see */
};

struct podman_config {
	const char *program;
	const char *runtime; /* or NULL for Podman's choice */
	bool is_gvisor;
};

struct launcher_config {
	const char *state_dir;
	const char *images_home; /* the state directory whose images boxes may use, or NULL */
	const struct host_mount *mounts;
	size_t mount_count;
	const char *python;  /* its path inside a box */
	char **python_env;   /* the environment that warm parents start in */
	unsigned warm_cores; /* the number of cores that warm parents plan for */
	bool use_cgroups;
	/* What a launcher for one run need not put in the host root, as that run could not use it. */
	bool omits_drivers;
	bool omits_system;                  /* an OCI image will cover all but /dev */
	const struct podman_config *podman; /* or NULL if the launcher raises all the walls itself */
};

static inline bool runs_gvisor(const struct launcher_config *config)
{
	return config->podman && config->podman->is_gvisor;
}
