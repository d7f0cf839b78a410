/* The launcher's record of one box, and the steps that build, kill and remove that box. */
#pragma once

#include "launcher/launcher.h"
#include "launcher/rootfs/volumes.h"
#include "launcher/shared_volumes.h"
#include "launcher/standbys.h"
#include "launcher/storage/disk.h"

/* What gVisor needs of the host for itself, and for each process that it runs. */
enum {
	GVISOR_MEMORY_BYTES = 64 << 20,
	GVISOR_THREADS = 256,
	GVISOR_THREADS_EACH = 8
};

struct launched_box {
	struct launched_box *next;
	char name[SANDBOX_NAME_SIZE];
	struct limits limits;
	struct image_key image;
	struct confinement confinement;
	bool inherits_files; /* from an earlier instance, or from a snapshot */
	pid_t guest_pid;     /* under Podman, the podman init's */
	int guest_pidfd;
	int lease_fd;
	int folder_fd; /* holds its workspace, home and tmp, and is locked while it lives */
	struct box_volumes volumes;
	int work_fd; /* on an image, the overlay's scratch folder */
	char work_name[SANDBOX_NAME_SIZE];

	int64_t woken_us;           /* 0 while it has no process but the guest, and needs no supervision */
	uint64_t most_mapped_bytes; /* see `struct memory_use` */
	struct disk_watch disk;
	struct shared_volumes shared;
	int64_t kill_deadline_us;           /* nonzero while the processes killed for disk use may be dying */
	int walker_pidfd, walker_answer_fd; /* of a child that is measuring its disk use; or -1 */
	bool walk_is_baseline;
	struct standby_watch standbys;
	struct breaches breaches;
};

/*
 * A box is built in two steps, so that its child and the launcher can work side by side. The first forks the
 * child and returns the guest's control socket. The second needs the host root. After a failure, @box must
 * still be cleaned up.
 */
int launched_box_begin(const struct launcher *launcher, struct launched_box *box, struct error *error);
int launched_box_finish(const struct launcher *launcher, struct launched_box *box, int control_fd,
			const struct launcher_request *request, struct error *error);

/* Tells the client the totals in @breaches. */
void launched_box_report_breaches(const struct launched_box *box);

/* Kills every process of a box under gVisor, but for the guest. */
void launched_box_kill_gvisor_processes(const struct launched_box *box);

/* Ends the child that is measuring the box's disk use, if there is one. */
void launched_box_stop_walker(struct launched_box *box);

/* Kills everything in the box. The guest's pidfd becomes readable once all of it is gone. */
void launched_box_kill(struct launched_box *box);

/* Removes the box's cgroups and scratch folders, and closes its descriptors. Its processes must be gone. */
void launched_box_clean_up(const struct launcher *launcher, struct launched_box *box);
