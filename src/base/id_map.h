/* User namespaces with a whole range of ids, for an image's users. */
#pragma once

#include <stdint.h>

enum {
	ID_RANGE_SIZE = 65536,
	MAX_GROUPS = 64
};

/* A user's supplementary groups. */
struct groups {
	uint32_t count;
	uint32_t ids[MAX_GROUPS];
};

struct id_map {
	char text[128];
};

/*
 * The text of a uid_map or gid_map that maps @user to @outer_user, and every other id N of a range to
 * @outer_first + N.
 */
struct id_map id_range_format(unsigned user, unsigned outer_user, unsigned outer_first);

/* Enters a new user namespace with these maps. @proc_fd is a writable /proc. */
int id_range_enter(const struct id_map *uids, const struct id_map *gids, int proc_fd);
