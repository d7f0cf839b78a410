/*
 * A scratch folder of the state directory, in which an image is put together by other programs. Nothing in it
 * can be used, and if its owner dies, the next sweep removes it.
 */
#pragma once

#include "images/images.h"

struct workshop {
	const char *home; /* borrowed */
	char *path;
	int fd;
};

#define WORKSHOP_INIT                                                                                        \
	{                                                                                                    \
		.fd = -1                                                                                     \
	}

int workshop_open(struct workshop *workshop, const char *home, struct error *error);

/* Removes it, and waits for that. */
void workshop_clear(struct workshop *workshop);
#define cleanup_workshop __attribute__((cleanup(workshop_clear)))

struct tool {
	const char *const *argv; /* of a program on the system's path, or IMAGE_WORKER_ARGUMENT and a task */
	const char *input;       /* a path, or NULL */
	const char *output;      /* a file of the workshop to write standard output to, or NULL */
	const char *const *through; /* IMAGE_WORKER_ARGUMENT and a task that starts the program; or NULL */
	bool is_quiet;              /* nothing goes to the order's log */
};

/* Runs it in the workshop. It is ended if @order is cancelled, or if it fills the workshop past its cap. */
int workshop_run(const struct workshop *workshop, const struct image_order *order, struct tool tool,
		 struct error *error);
