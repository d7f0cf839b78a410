/*
 * Freeing and closing at the end of a scope: initialise at the declaration, return early, and pass ownership
 * on with steal_fd.
 */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Closes *@fd if it is open and marks it closed. errno is preserved. */
static inline void close_fd(int *fd)
{
	int number = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = number;
}

static inline int steal_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

static inline void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

/* Both ends of a pipe or a socket pair. */
static inline void close_pair(int (*pair)[2])
{
	close_fd(&(*pair)[0]);
	close_fd(&(*pair)[1]);
}

#define cleanup_with(function) __attribute__((cleanup(function)))
#define cleanup_fd cleanup_with(close_fd)
#define cleanup_free cleanup_with(free_indirect)
#define cleanup_dir cleanup_with(close_dir)
#define cleanup_pair cleanup_with(close_pair)
