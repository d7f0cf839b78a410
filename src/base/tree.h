/* Walking and removing directory trees that untrusted code made. No link is ever followed. */
#pragma once

#include <sys/stat.h>

enum {
	TREE_MAX_DEPTH = 128
};

enum tree_step {
	TREE_CONTINUE,
	TREE_SKIP,
	TREE_STOP
};

struct tree_entry {
	int parent_fd;
	const char *name;
	const char *path; /* from the top of the walk */
	int depth;        /* 1 for the top's own entries */
	struct statx status;
};

typedef enum tree_step tree_visitor(const struct tree_entry *entry, void *user);

enum tree_outcome {
	TREE_WALKED,   /* all that could be read was visited */
	TREE_TOO_DEEP, /* some entries lay past TREE_MAX_DEPTH or PATH_MAX, and were skipped */
	TREE_STOPPED,
};

/* Visits what is in the directory @path, each directory before its contents. */
enum tree_outcome tree_walk(int dir_fd, const char *path, tree_visitor *visit, void *user);

/* Removes @path, however deep. A missing path is no error. Returns 0, or -1 with errno set. */
int tree_remove(int dir_fd, const char *path);
