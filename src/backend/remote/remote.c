/*
 * The remote back ends: sandboxes of E2B or Daytona.
 *
 * Code runs in the service's sandbox, under one long-lived process of ours, the far end. A local box holds
 * the copy of the files and runs the near end, which answers the guest protocol, so the engine treats a
 * remote box as any other. Both ends are Python, in runtime/remote/. This folder only makes the service's
 * sandbox and carries bytes between the two ends. Neither end has the service's key, and what the far end
 * sends is parsed only inside the local box.
 *
 * This file is the back end's table of functions. Those that concern stored files go to the local box.
 */
#include <string.h>
#include <sys/eventfd.h>

#include "backend/kinds.h"
#include "backend/remote/remote_box.h"
#include "launcher/rootfs/host_root.h"

enum {
	/* The service may itself be a Sandlot, whose own tags name folders in the same SANDBOX_CODE. */
	FIRST_TAG = 1000000,
	NEAR_MEMORY_BYTES = 256 << 20,
	NEAR_THREADS = 512,
	/* A start may wait for the whole workspace to be sent. A silent service is noticed much sooner. */
	TRANSFER_TIMEOUT_MS = 15 * 60 * 1000,
};

struct remote {
	struct backend backend;
	struct backend_ops ops;
	struct provider provider;
	struct backend *local;
	const struct launcher_config *launcher;
	uint64_t follow_bytes;
};

static struct box *local_box_of(const struct box *box)
{
	return ((const struct remote_box *)box)->local;
}

static void remote_cancel_creates(struct backend *backend)
{
	eventfd_write(((struct remote *)backend)->provider.closing_fd, 1);
}

/* Waits whatever @wait says, since nothing else would delete the service's sandboxes soon. */
static void remote_close(struct backend *backend, bool wait G_GNUC_UNUSED)
{
	struct remote *remote = (struct remote *)backend;
	remote_cancel_creates(backend);
	if (!provider_await_sessions(&remote->provider))
		return;
	close_fd(&remote->provider.closing_fd);
	g_cond_clear(&remote->provider.sessions_ended);
	g_mutex_clear(&remote->provider.lock);
	g_free(remote);
}

static void remote_describe(struct backend *backend G_GNUC_UNUSED, struct backend_facts *facts)
{
	*facts = (struct backend_facts){ .always_cold = true, .alive = true };
}

/* Which programs the service has is unknown. A run that lacks one ends with "command not found". */
static bool remote_has_program(struct backend *backend G_GNUC_UNUSED, const char *name G_GNUC_UNUSED)
{
	return true;
}

static int remote_check_params(struct backend *backend, const struct box_params *params, struct error *error)
{
	const struct remote *remote = (struct remote *)backend;
	if (params->image)
		return fail(error, ERROR_INVALID, "it cannot use a local image");
	if (params->staging_name || params->volumes)
		return fail(error, ERROR_INVALID, "snapshots and volumes need a back end on this machine");
	for (size_t i = 0; i < remote->launcher->mount_count; i++) {
		const struct host_mount *mount = &remote->launcher->mounts[i];
		if (!g_str_equal(mount->target, SANDBOX_WORKSPACE) || !mount->writable)
			return fail(error, ERROR_INVALID, "it cannot mount %s", mount->source);
	}
	return 0;
}

static const char *local_gitconfig(void)
{
	const struct generated_file *file = generated_files;
	while (!g_str_equal(file->path, "/etc/gitconfig"))
		file++;
	return file->text;
}

/* The settings of both ends. Numbers and strings only, since the far end reads this JSON as Python. */
static json_t *settings_for(const struct remote *remote, const struct box_params *params)
{
	/* The copy, and a batch of changes on its way in, both count against the local box's limit. */
	uint64_t follow_bytes = MIN(remote->follow_bytes, params->limits.disk_bytes / 2);
	/* clang-format off */
	return json_pack("{ss ss ss ss sf sI sI sI si si si}",
		"backend", remote->ops.name,
		"workdir", params->workdir ?: SANDBOX_WORKSPACE,
		"python", remote->launcher->python,
		"gitconfig", local_gitconfig(),
		"timeout_s", (double)remote->provider.timeout_ms / 1000,
		"follow_bytes", (json_int_t)follow_bytes,
		"memory_bytes", (json_int_t)params->limits.memory_bytes,
		"disk_bytes", (json_int_t)params->limits.disk_bytes,
		"host_folder", remote->launcher->mount_count > 0,
		"open_network", params->open_network,
		"proxy_port", SANDBOX_PROXY_PORT);
	/* clang-format on */
}

static void remote_destroy(struct box *box)
{
	struct remote_box *remote_box = (struct remote_box *)box;
	if (box->egress)
		box->release_egress(box->egress);
	remote_session_free(remote_box->session);
	process_clear(&remote_box->near);
	close_fd(&box->control_fd);
	if (remote_box->local)
		box_ops(remote_box->local)->destroy(remote_box->local);
	g_free(remote_box);
}

static void remote_end(struct box *box)
{
	remote_session_abort(((struct remote_box *)box)->session);
	box_ops(local_box_of(box))->end(local_box_of(box));
}

static bool remote_is_ending(const struct box *box)
{
	return remote_session_is_ending(((const struct remote_box *)box)->session);
}

static struct box *remote_create(struct backend *backend, const struct box_params *params,
				 struct error *error)
{
	struct remote *remote = (struct remote *)backend;
	struct remote_session *session = remote_session_new(&remote->provider, params->open_network, error);
	if (!session && error->kind == ERROR_DENIED)
		error_add_context(error, "it refused the key in %s_KEY", remote->provider.service->variable);
	if (!session)
		return NULL;

	/* The caller's limits are meant for the code, and may be too tight for the near end. */
	struct box_params local_params = *params;
	local_params.limits.memory_bytes = MAX(params->limits.memory_bytes, NEAR_MEMORY_BYTES);
	local_params.limits.processes = MAX(params->limits.processes, NEAR_THREADS);

	struct remote_box *remote_box = g_new(struct remote_box, 1);
	*remote_box = (struct remote_box){
		.box = { backend, .control_fd = -1, .last_tag = FIRST_TAG,
			 .start_timeout_ms = TRANSFER_TIMEOUT_MS,
			 .has_remote_network = params->open_network },
		.local = remote->local->ops->create(remote->local, &local_params, error),
		.near = PROCESS_INIT,
		.session = session,
	};
	json_auto_t *settings = settings_for(remote, params);
	if (remote_box->local && remote_box_connect(remote_box, remote->launcher->python, settings,
						    remote->provider.timeout_ms, error) == 0) {
		memcpy(remote_box->box.egress_fds, remote_box->local->egress_fds,
		       sizeof(remote_box->box.egress_fds));
		return &remote_box->box;
	}
	if (remote_box->local)
		remote_end(&remote_box->box);
	else
		error->kind = ERROR_INVALID; /* no fault of the service's */
	remote_destroy(&remote_box->box);
	return NULL;
}

static int remote_keep(struct box *box, const char *kept_name, struct error *error)
{
	return box_ops(local_box_of(box))->keep(local_box_of(box), kept_name, error);
}

static void remote_prepare_worker(struct box *box G_GNUC_UNUSED, uint64_t tenant G_GNUC_UNUSED,
				  enum warm_flavour flavour G_GNUC_UNUSED)
{
}

static int remote_take_worker(struct box *box G_GNUC_UNUSED, uint64_t tenant G_GNUC_UNUSED,
			      enum warm_flavour flavour G_GNUC_UNUSED)
{
	return -1;
}

static void remote_wake(struct box *box)
{
	box_ops(local_box_of(box))->wake(local_box_of(box));
}

static void remote_read_breaches(struct box *box, struct breaches *breaches)
{
	box_ops(local_box_of(box))->read_breaches(local_box_of(box), breaches);
}

static int remote_open_workspace(struct box *box)
{
	return box_ops(local_box_of(box))->open_workspace(local_box_of(box));
}

static uint64_t remote_measure_disk(struct box *box, uint64_t max_entries)
{
	return box_ops(local_box_of(box))->measure_disk(local_box_of(box), max_entries);
}

static const struct backend_ops remote_ops = {
	.caveat = "The limit on memory holds for each process and that on disk for each file; "
		  "totals, processors and the number of processes are limited by the service alone.",
	.is_remote = true,
	.cancel_creates = remote_cancel_creates,
	.check_params = remote_check_params,
	.close = remote_close,
	.describe = remote_describe,
	.has_program = remote_has_program,
	.create = remote_create,
	.keep = remote_keep,
	.end = remote_end,
	.destroy = remote_destroy,
	.prepare_worker = remote_prepare_worker,
	.take_worker = remote_take_worker,
	.wake = remote_wake,
	.sync_files = remote_box_sync_files,
	.is_ending = remote_is_ending,
	.read_breaches = remote_read_breaches,
	.open_workspace = remote_open_workspace,
	.measure_disk = remote_measure_disk,
};

struct backend *remote_backend_open(enum remote_service service, const struct backend_params *params,
				    struct error *error)
{
	const struct remote_config *config = &params->settings->remote;
	struct backend *local = params->mirror_backend;
	static const struct service_ops *const services[] = { &e2b_service, &daytona_service };
	if (!local->ops->has_program(local, "python3")) {
		error_set(error, ERROR_INVALID,
			  "it needs python3 on this host. Run `sudo apt install python3`");
		return NULL;
	}
	int closing_fd = eventfd(0, EFD_CLOEXEC);
	if (closing_fd < 0) {
		error_set_errno(error, "make an event");
		return NULL;
	}
	struct remote *remote = g_new(struct remote, 1);
	*remote = (struct remote){
		.backend = { &remote->ops },
		.ops = remote_ops,
		.provider = { services[service], config->accounts[service], config->timeout_ms, closing_fd },
		.local = local,
		.launcher = params->launcher,
		.follow_bytes = config->follow_bytes,
	};
	remote->ops.name = services[service]->name;
	g_mutex_init(&remote->provider.lock);
	g_cond_init(&remote->provider.sessions_ended);
	return &remote->backend;
}
