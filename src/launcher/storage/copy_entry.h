/* Copying one entry of a hostile tree. No link is followed. Each returns 0, or -1 with errno set. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* What the entries of one copy share. The process's umask must be 0. */
struct copier {
	uid_t uid; /* the owner that new files get */
	gid_t gid;
	bool no_reflinks;
	bool no_ranges;
};

/* Copies anything but a directory, under the same name. */
int copy_entry(struct copier *copier, int from_dir_fd, int to_dir_fd, const char *name,
	       const struct stat *status);

/* Copies owner, extended attributes, mode and times, between open files or directories. */
int copy_attributes(const struct copier *copier, int from_fd, int to_fd, const struct stat *status);
