/* Small helpers for files, paths and descriptors. Those that can fail return -1 with errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Writes everything, waiting if @fd is non-blocking and full. */
int write_all(int fd, const void *data, size_t size);

/*
 * Room for /proc/PID/status, which lists up to 65,536 groups ahead of all that it says of memory and signals.
 */
enum {
	PROCESS_STATUS_SIZE = 768 << 10
};

/* Reads a short kernel file into @text, NUL-terminated. Returns its length. */
ssize_t read_text_at(int dir_fd, const char *path, char *text, size_t capacity);

/* Writes to an existing kernel file, such as a cgroup limit or an id map. */
int write_text_at(int dir_fd, const char *path, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Creates or replaces a file. A link in the last component is refused. */
int create_file_at(int dir_fd, const char *path, mode_t mode, const void *data, size_t size);

/* Makes the directories that lead to @path, but not @path itself. */
int make_parents_at(int dir_fd, const char *path, mode_t mode);

/* Whether any component of @path is "..". */
bool path_climbs(const char *path);

/* The number after @key at the start of a line of @text, or 0 if there is none. */
unsigned long long keyed_number(const char *text, const char *key);

/* Moves @fds to 0, 1, 2…, to be inherited across exec, and closes every other descriptor. At most 8. */
int keep_only_fds(const int *fds, int count);
