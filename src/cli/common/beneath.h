/*
 * Making files in a host folder where a sandbox may have chosen the names and planted links. None is
 * followed.
 */
#pragma once

#include <sys/types.h>

/* Each returns a descriptor, or -1 with errno set. */
int open_beneath(int folder_fd, const char *path, int flags, mode_t mode);

/* The folder that holds @path, which is made if it is missing. */
int open_parent_beneath(int folder_fd, const char *path);
