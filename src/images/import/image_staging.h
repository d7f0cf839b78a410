/*
 * A scratch folder of the state directory, in which an image is put together by other programs. Nothing in it
 * can be used, and if its owner dies, the next sweep removes it.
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

/* Removes it, and waits for that. */
void image_staging_clear(struct image_staging *staging);
#define cleanup_image_staging __attribute__((cleanup(image_staging_clear)))

struct tool {
	const char *const *argv; /* of a program on the system's path, or IMAGE_WORKER_ARGUMENT and a task */
	const char *input;       /* a path, or NULL */
	const char *output;      /* a file of the workshop to write standard output to, or NULL */
	const char *const *wrapper; /* IMAGE_WORKER_ARGUMENT and a task that starts the program; or NULL */
	bool is_quiet;              /* nothing goes to the order's log */
};

/* Runs it in the workshop. It is ended if @params is cancelled, or if it fills the workshop past its cap. */
int image_staging_run(const struct image_staging *staging, const struct image_params *params,
		      struct tool tool, struct error *error);
