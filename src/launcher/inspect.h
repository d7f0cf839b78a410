/* Looking at a live box's files and processes from the launcher. */
#pragma once

#include "base/cleanup.h"
#include "launcher/launched_box.h"

/* Opens the folder that the box knows as @path, which must lead only through mounts that it cannot alter. */
int open_in_box(const struct launched_box *box, const char *path);

/* Opens the next numbered entry of a /proc folder, but for the guest's. Returns -1 at the end. */
int open_next_process(DIR *dir);

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares @fd */
#define for_each_process(fd, dir) for (int fd; ((fd) = open_next_process(dir)) >= 0; close(fd))

/*
 * Returns the text of the file @name in a process's /proc folder, which lasts until the next call; or NULL if
 * @key is not in it.
 */
const char *read_process_file(int process_fd, const char *name, const char *key);

/* Whether the text of a process's `status` file shows @signal as pending. */
bool signal_is_pending(const char *status, int signal);
