/*
 * The host's ids for an image's other users. The image's own user is the launcher's identity, so that the
 * workspace, host folders and volumes need no second kind of owner. Any other id N is the Nth of a range.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
	ID_RANGE_SIZE = 65536
};

/* Zeroed if there is none. */
struct id_range {
	uid_t first_uid;
	gid_t first_gid;
};

/* An ordinary user's, from /etc/subuid and /etc/subgid. */
struct id_range id_range_of_user(void);

/*
 * Has newuidmap and newgidmap map the user's own ids and @range, each to itself, in the new user namespace of
 * @pid. They may fail, or only one of them.
 */
void id_range_map(const struct id_range *range, pid_t pid);

struct id_map {
	char text[128];
};

/* Maps @user to @outer_user, and every other id of a range to its place after @outer_first. */
struct id_map id_range_format(unsigned user, unsigned outer_user, unsigned outer_first);

/* Takes a new user namespace with these maps. @proc_fd is a writable /proc. */
int id_range_enter(const struct id_map *uids, const struct id_map *gids, int proc_fd);
