/* Copying symbolic links, but only those that stay within the folder that is being copied. */
#pragma once

/* Where an entry lies in the folder that is being copied. */
struct tree_position {
	const char *top; /* that folder's absolute path, at the source */
	unsigned depth;  /* 0 for the folder itself, 1 for what is in it */
};

/*
 * Returns the target for the copy of a link, or NULL if the link may lead out of the folder. An absolute
 * target is made relative. ".." is allowed only at the start, since after a component that is itself a link
 * it could lead anywhere.
 */
char *confine_link(const char *target, struct tree_position position);

/* Makes a link in place of any file or link called @name. Returns 0, or -1 with errno set. */
int replace_with_link(int folder_fd, const char *name, const char *text);
