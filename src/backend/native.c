/* The native back end: boxes are namespaces on this machine, built by the launcher. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backend/backend.h"
#include "backend/prestart.h"
#include "base/clock.h"
#include "base/layout.h"
#include "base/state_dir.h"
#include "launcher/client.h"
#include "launcher/storage/disk.h"
#include "walls/walls.h"

struct native {
	struct backend backend;
	struct launcher_client launcher;
	const struct launcher_config *config;
	const char *host_workspace; /* or NULL */
};

struct native_box {
	struct box box;
	struct lease lease;
	char *folder; /* of its files, relative to the state directory */

	/* Guards the fields below. */
	GMutex lock;
	int64_t woken_us;
	atomic_bool ranks_standbys;
	uint64_t classified_kills; /* memory kills that the launcher has checked for standbys */
	struct breaches supervised;
	uint64_t measured_bytes,
		measured_free_bytes; /* its files, and the free space, at the last full walk */
	int worker_fd;
	uint64_t worker_tenant;
	enum warm_flavour worker_flavour;
};

static struct native *native_of(const struct box *box)
{
	return (struct native *)box->backend;
}

static void native_close(struct backend *backend, bool wait)
{
	launcher_stop(&((struct native *)backend)->launcher, wait);
	g_free(backend);
}

static void native_describe(struct backend *backend, struct backend_facts *facts)
{
	const struct launcher_client *launcher = &((struct native *)backend)->launcher;
	const struct launcher_config *config = ((struct native *)backend)->config;
	*facts = (struct backend_facts){
		.cgroup_version = launcher->cgroups.version,
		.cgroup_limits_cpu = launcher->cgroups.limits_cpu,
		.landlock_version = runs_gvisor(config) ? 0 : walls_landlock_version(),
		.in_gvisor = runs_gvisor(config),
		.always_cold = config->podman != NULL,
		.alive = poll(&(struct pollfd){ .fd = launcher->pidfd, .events = POLLIN }, 1, 0) == 0,
	};
}

char *native_find_program(const char *name)
{
	static const char *const folders[] = { "/usr/local/bin", "/usr/bin", "/bin" };
	for (size_t i = 0; i < LENGTH(folders); i++) {
		g_autofree char *path = g_build_filename(folders[i], name, NULL);
		cleanup_free char *target = access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;
		/* A link that leads out of the host root, to /opt say, is broken inside a box. */
		if (target && (g_str_has_prefix(target, "/usr/") || g_str_has_prefix(target, "/bin/")))
			return g_steal_pointer(&path);
	}
	return NULL;
}

static bool native_has_program(struct backend *backend, const char *name)
{
	(void)backend;
	g_autofree char *path = native_find_program(name);
	return path != NULL;
}

static struct box *native_create(struct backend *backend, const struct box_params *params,
				 struct error *error)
{
	const char *kept_name = params->kept_name;
	struct launcher_request request = { .limits = params->limits };
	g_strlcpy(request.kept_name, kept_name ?: "", sizeof(request.kept_name));
	g_strlcpy(request.staging_name, params->staging_name ?: "", sizeof(request.staging_name));
	if (params->volumes)
		request.volumes = *params->volumes;
	if (params->image)
		request.image = params->image->key;
	struct lease lease;
	int control_fd = launcher_create(&((struct native *)backend)->launcher, request, &lease, error);
	if (control_fd < 0)
		return NULL;

	struct native_box *box = g_new0(struct native_box, 1);
	box->box.backend = backend;
	box->box.control_fd = control_fd;
	box->lease = lease;
	memcpy(box->box.egress_fds, lease.egress_fds, sizeof(lease.egress_fds));
	box->folder = kept_name ? g_build_filename(SANDBOXES_FOLDER, kept_name, NULL)
				: g_build_filename(SCRATCH_FOLDER, lease.name, NULL);
	box->worker_fd = -1;
	g_mutex_init(&box->lock);
	return &box->box;
}

/* NFS would refuse RENAME_NOREPLACE. A kept folder is never empty, so a plain rename cannot replace one. */
static int rename_unless_taken(int dir_fd, const char *from, const char *to)
{
	int status = renameat(dir_fd, from, dir_fd, to);
	if (status < 0 && errno == ENOTEMPTY)
		errno = EEXIST;
	return status;
}

static int native_keep(struct box *base, const char *kept_name, struct error *error)
{
	struct native_box *box = (struct native_box *)base;
	int state_fd = native_of(base)->launcher.state_fd;
	g_autofree char *folder = g_build_filename(SANDBOXES_FOLDER, kept_name, NULL);
	if ((mkdirat(state_fd, SANDBOXES_FOLDER, 0700) < 0 && errno != EEXIST) ||
	    rename_unless_taken(state_fd, box->folder, folder) < 0)
		return fail_errno(error, "keep the files of sandbox %s", kept_name);
	g_free(box->folder);
	box->folder = g_steal_pointer(&folder);
	/* A kept box may sit idle for long, and a waiting Python would be most of its cost. */
	close_fd(&box->worker_fd);
	return 0;
}

/* Only the launcher can remove files of any mode and owner, so they are moved to where it sweeps. */
static int native_forget(struct backend *backend, const char *kept_name, struct error *error)
{
	const struct launcher_client *launcher = &((struct native *)backend)->launcher;
	g_autofree char *kept = g_build_filename(SANDBOXES_FOLDER, kept_name, NULL);
	g_autofree char *scratch = g_build_filename(SCRATCH_FOLDER, kept_name, NULL);
	if (renameat(launcher->state_fd, kept, launcher->state_fd, scratch) < 0 && errno != ENOENT)
		return fail_errno(error, "delete the files of sandbox %s", kept_name);
	launcher_sweep(launcher);
	return 0;
}

static void native_end(struct box *base)
{
	lease_end(&((struct native_box *)base)->lease);
	/* A guest that passed us its end of this socket would keep it open after its own death. */
	shutdown(base->control_fd, SHUT_RDWR);
}

static void native_destroy(struct box *base)
{
	struct native_box *box = (struct native_box *)base;
	if (base->egress)
		base->release_egress(base->egress);
	for (int i = 0; i < EGRESS_COUNT; i++)
		close_fd(&base->egress_fds[i]);
	close_fd(&box->lease.fd);
	close_fd(&box->worker_fd);
	close_fd(&base->control_fd);
	image_unref(base->image);
	g_mutex_clear(&box->lock);
	g_free(box->folder);
	g_free(box);
}

static bool starts_own_worker(const struct box *box)
{
	return box->image || native_of(box)->config->podman;
}

static void native_prepare_worker(struct box *base, uint64_t tenant, enum warm_flavour flavour)
{
	struct native_box *box = (struct native_box *)base;
	int worker_fd = starts_own_worker(base) ? prestart_python(base, native_of(base)->config)
						: lease_request_worker(&box->lease, tenant, flavour);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->lock);
	close_fd(&box->worker_fd);
	box->worker_fd = worker_fd;
	box->worker_tenant = tenant;
	box->worker_flavour = flavour;
}

static int native_take_worker(struct box *base, uint64_t tenant, enum warm_flavour flavour)
{
	struct native_box *box = (struct native_box *)base;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->lock);
	if (starts_own_worker(base) ||
	    (box->worker_fd >= 0 && box->worker_tenant == tenant && box->worker_flavour == flavour))
		return steal_fd(&box->worker_fd);
	close_fd(&box->worker_fd);
	return lease_request_worker(&box->lease, tenant, flavour);
}

static void native_wake(struct box *base)
{
	struct native_box *box = (struct native_box *)base;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->lock);
	/* A worker that nobody took would show in the run's process list as an unexplained Python. */
	close_fd(&box->worker_fd);
	int64_t now_us = clock_now_us();
	if (now_us - box->woken_us >= LEASE_WAKE_INTERVAL_US) {
		lease_wake(&box->lease);
		box->woken_us = now_us;
	}
}

static void native_read_breaches(struct box *base, struct breaches *breaches)
{
	struct native_box *box = (struct native_box *)base;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->lock);
	/* The kernel counts every kill, and only the launcher knows which were of standbys. */
	for (int tries = 0; tries < 3; tries++) {
		lease_read_breaches(&box->lease, &box->supervised);
		*breaches = box->supervised;
		cgroup_add_breaches(&native_of(base)->launcher.cgroups, box->lease.name, breaches);
		if (!box->ranks_standbys || breaches->memory_kills == box->classified_kills)
			break;
		box->classified_kills = breaches->memory_kills;
		lease_rank_standbys(&box->lease);
	}
	breaches->memory_kills -= MIN(breaches->standby_kills, breaches->memory_kills);
}

static void native_rank_standbys(struct box *base)
{
	struct native_box *box = (struct native_box *)base;
	box->ranks_standbys = true;
	lease_rank_standbys(&box->lease);
}

static int native_open_workspace(struct box *base)
{
	/* A sandbox can change what is in these folders, but not the paths to them. */
	const struct native *native = native_of(base);
	g_autofree char *own = g_build_filename(((struct native_box *)base)->folder, "workspace", NULL);
	return openat(native->launcher.state_fd, native->host_workspace ? native->host_workspace : own,
		      O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int native_open_root(struct box *base)
{
	return lease_open_root(&((struct native_box *)base)->lease);
}

static uint64_t native_measure_disk(struct box *base, uint64_t max_entries)
{
	struct native_box *box = (struct native_box *)base;
	int state_fd = native_of(base)->launcher.state_fd;
	uint64_t free_bytes = disk_room(state_fd);
	uint64_t bytes = disk_measure(state_fd, box->folder, max_entries);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->lock);
	if (max_entries == UINT64_MAX) {
		box->measured_bytes = bytes;
		box->measured_free_bytes = free_bytes;
	}
	/* A rise in free space counts too, since what another box deletes can hide what this one writes. */
	uint64_t changed_bytes =
		MAX(free_bytes, box->measured_free_bytes) - MIN(free_bytes, box->measured_free_bytes);
	return MAX(bytes, box->measured_bytes + changed_bytes);
}

static int native_copy_files(struct backend *backend, int from_fd, int to_fd, uint64_t max_bytes,
			     int cancel_fd, uint64_t *bytes, struct error *error)
{
	return launcher_copy(&((struct native *)backend)->launcher, from_fd, to_fd, max_bytes, cancel_fd,
			     bytes, error);
}

static int native_check_disk(struct backend *backend, struct error *error)
{
	if (!disk_is_full(((struct native *)backend)->launcher.state_fd))
		return 0;
	return fail(
		error, ERROR_UNAVAILABLE,
		"the host's disk is full: free some space where Sandlot's state directory is, or delete sandboxes");
}

static void native_sweep(struct backend *backend)
{
	launcher_sweep(&((struct native *)backend)->launcher);
}

/* Under gVisor the cgroup holds the guest too, and no process of the sandbox's own. */
static int native_open_freezer(struct box *base)
{
	const struct native *native = native_of(base);
	if (runs_gvisor(native->config))
		return -1;
	return cgroup_open_freezer(&native->launcher.cgroups, ((struct native_box *)base)->lease.name);
}

static void native_measure_memory(struct box *base, struct memory_use *use)
{
	const struct cgroups *cgroups = &native_of(base)->launcher.cgroups;
	const struct lease *lease = &((struct native_box *)base)->lease;
	if (!cgroups->version || cgroup_measure_memory(cgroups, lease->name, use) < 0)
		lease_measure_memory(lease, use);
}

static const struct backend_ops native_ops = {
	.name = "native",
	.close = native_close,
	.describe = native_describe,
	.has_program = native_has_program,
	.create = native_create,
	.keep = native_keep,
	.forget = native_forget,
	.end = native_end,
	.destroy = native_destroy,
	.prepare_worker = native_prepare_worker,
	.take_worker = native_take_worker,
	.wake = native_wake,
	.rank_standbys = native_rank_standbys,
	.read_breaches = native_read_breaches,
	.open_workspace = native_open_workspace,
	.open_root = native_open_root,
	.measure_disk = native_measure_disk,
	.copy_files = native_copy_files,
	.check_disk = native_check_disk,
	.sweep = native_sweep,
	.open_freezer = native_open_freezer,
	.measure_memory = native_measure_memory,
};

struct backend *native_open(const struct launcher_config *config, struct error *error)
{
	struct native *native = g_new0(struct native, 1);
	native->backend.ops = &native_ops;
	native->config = config;
	for (size_t i = 0; i < config->mount_count; i++)
		if (g_str_equal(config->mounts[i].target, SANDBOX_WORKSPACE))
			native->host_workspace = config->mounts[i].source;
	if (launcher_start(&native->launcher, config, error) < 0) {
		native_close(&native->backend, false);
		return NULL;
	}
	return &native->backend;
}
