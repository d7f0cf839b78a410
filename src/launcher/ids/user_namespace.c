#include "launcher/ids/user_namespace.h"

#include <grp.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/layout.h"
#include "walls/walls.h"

static int set_kernel_limits(int proc_fd, int user_namespaces, struct error *error)
{
	const struct {
		const char *path;
		int value;
	} settings[] = {
		{ "sys/user/max_user_namespaces", user_namespaces },
		/* The host counts these per user, so one box could otherwise take them from the rest. */
		{ "sys/user/max_inotify_instances", 24 },
		{ "sys/user/max_inotify_watches", 32768 },
		/* If the host itself runs short of memory, boxes go first. */
		{ "self/oom_score_adj", 1000 },
	};
	for (size_t i = 0; i < LENGTH(settings); i++)
		if (write_text_at(proc_fd, settings[i].path, "%d", settings[i].value) < 0)
			return fail_errno(error, "set /proc/%s", settings[i].path);
	return 0;
}

/*
 * The kernel keeps its limits for each user of a namespace, and root can become any of them. But it also
 * charges them all to the namespace's owner, in the namespace above. So the box gets two nested namespaces,
 * and the outer one limits all its users together.
 */
static int enter_with_many_ids(const struct identity *identity, const struct image_key *image,
			       const struct limits *limits, int proc_fd, struct error *error)
{
	struct id_map uids = id_range_format(image->uid, identity->uid, identity->range.first_uid);
	struct id_map gids = id_range_format(image->gid, identity->gid, identity->range.first_gid);
	if (id_range_enter(&uids, &gids, proc_fd) < 0 ||
	    setgroups(image->groups.count, image->groups.ids) < 0)
		return fail_user_namespace(error, "map the image's ids");
	if (set_kernel_limits(proc_fd, 1, error) < 0 || walls_share_budgets(limits, error) < 0)
		return -1;
	uids = id_range_format(image->uid, image->uid, 0);
	gids = id_range_format(image->gid, image->gid, 0);
	if (id_range_enter(&uids, &gids, proc_fd) < 0 || unshare(CLONE_NEWCGROUP) < 0)
		return fail_user_namespace(error, "create the sandbox's");
	return set_kernel_limits(proc_fd, 0, error);
}

int user_namespace_enter(const struct identity *identity, const struct image_key *image,
			 const struct limits *limits, int proc_fd, struct error *error)
{
	/* Leaving root's id made us undumpable, so root owns our files in /proc. Take them back. */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (image->many_ids)
		return enter_with_many_ids(identity, image, limits, proc_fd, error);
	if (unshare(CLONE_NEWUSER | CLONE_NEWCGROUP) < 0)
		return fail_user_namespace(error, "create the sandbox's");
	if (identity_map_sandbox(identity, image->id[0] ? image->uid : SANDBOX_UID,
				 image->id[0] ? image->gid : SANDBOX_UID, proc_fd, error) < 0)
		return -1;
	return set_kernel_limits(proc_fd, 0, error);
}

static int enter_with_podman_ids(const struct identity *identity, bool many_ids, int proc_fd,
				 struct error *error)
{
	if (!many_ids)
		return unshare(CLONE_NEWUSER) < 0 ? fail_user_namespace(error, "create Podman's")
						  : identity_map_sandbox(identity, 0, 0, proc_fd, error);
	struct id_map uids, gids;
	snprintf(uids.text, sizeof(uids.text), "0 %u 1\n1 %u %u", identity->uid, identity->range.first_uid,
		 ID_RANGE_SIZE);
	snprintf(gids.text, sizeof(gids.text), "0 %u 1\n1 %u %u", identity->gid, identity->range.first_gid,
		 ID_RANGE_SIZE);
	return id_range_enter(&uids, &gids, proc_fd) < 0 ? fail_user_namespace(error, "map Podman's ids") : 0;
}

int user_namespace_enter_for_podman(const struct identity *identity, bool many_ids, int proc_fd,
				    struct error *error)
{
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (enter_with_podman_ids(identity, many_ids, proc_fd, error) < 0)
		return -1;
	/* Allows one nested user namespace, which the guest makes. */
	return set_kernel_limits(proc_fd, 1, error);
}
