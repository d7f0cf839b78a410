/*
 * Making files in a host folder where a sandbox may have chosen the names and planted symbolic links. No link
 * is followed, and no path leaves the folder.
 */
#pragma once

#include <sys/types.h>

/* Each returns a descriptor, or -1 with errno set. */
int open_beneath(int folder_fd, const char *path, int flags, mode_t mode);

/* Opens the folder that holds @path, making it and its parents if they are missing. */
int open_parent_beneath(int folder_fd, const char *path);
