/*
 * Image staging: a scratch folder of the state directory, in which skopeo, Podman and the image worker put an
 * image together. No sandbox can use what is in it, and if its owner dies, the next sweep removes it.
 */
#pragma once

#include "images/import/import.h"

struct image_staging {
	const char *home; /* borrowed */
	char *path;
	int fd;
};

#define IMAGE_STAGING_INIT                                                                                   \
	{                                                                                                    \
		.fd = -1                                                                                     \
	}

int image_staging_open(struct image_staging *staging, const char *home, struct error *error);

/* Removes the folder, and waits until it has gone. */
void image_staging_clear(struct image_staging *staging);
#define cleanup_image_staging __attribute__((cleanup(image_staging_clear)))

/* A program to run in the staging folder. */
struct tool {
	const char *const *argv; /* of a program on the system's path, or IMAGE_WORKER_ARGUMENT and a task */
	const char *input;       /* a path, or NULL */
	const char *output;      /* a file in the folder for standard output, or NULL */
	const char *const *wrapper; /* IMAGE_WORKER_ARGUMENT and a task that starts the program; or NULL */
	bool is_quiet;              /* nothing goes to the `log_fd` of the params */
};

/*
 * Runs @tool to its end. It is killed if @params cancels it, or if the folder outgrows what their `max_bytes`
 * allows.
 */
int image_staging_run(const struct image_staging *staging, const struct image_params *params,
		      struct tool tool, struct error *error);
