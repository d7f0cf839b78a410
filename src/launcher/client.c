#include "launcher/client.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/io.h"
#include "base/protocol.h"
#include "base/state_dir.h"
#include "launcher/launcher.h"

/* Far longer than building or ending a box takes on a loaded host. */
enum {
	TIMEOUT_MS = 30000,
	CANCEL_TIMEOUT_MS = 1000,
};

int state_dir_open(const char *path, struct error *error)
{
	if (make_parents_at(AT_FDCWD, path, 0700) < 0 || (mkdir(path, 0700) < 0 && errno != EEXIST))
		return fail_errno(error, "make the state directory %s (--state-dir chooses another)", path);

	/*
	 * The default path is in a shared folder, where anyone could have made it first, or put a link by its
	 * name.
	 */
	struct stat entry;
	struct stat status;
	cleanup_fd int fd = open(path, O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || lstat(path, &entry) < 0)
		return fail_errno(error, "open the state directory %s", path);
	if (status.st_uid != geteuid() || (entry.st_uid != geteuid() && entry.st_uid != 0))
		return fail(error, ERROR_DENIED,
			    "the state directory %s belongs to another user; choose one with --state-dir",
			    path);
	if (mkdirat(fd, SCRATCH_FOLDER, 0700) < 0 && errno != EEXIST)
		return fail_errno(error, "write to the state directory %s", path);
	return steal_fd(&fd);
}

/* Only root, and only outside the launcher's namespace, can map a mount's ids. */
static int clone_mounts(struct launcher *launcher, struct error *error)
{
	for (size_t i = 0; launcher->identity.started_by_root && i < launcher->config->mount_count; i++) {
		launcher->tree_fds[i] =
			identity_clone_mount(&launcher->identity, &launcher->config->mounts[i], error);
		if (launcher->tree_fds[i] < 0)
			return -1;
	}
	return 0;
}

static int fork_launcher(struct launcher_client *client, struct launcher *launcher, struct error *error)
{
	cleanup_pair int pair[2] = { -1, -1 };
	if (frame_pair(pair) < 0)
		return fail_errno(error, "make the launcher's socket");
	launcher->socket_fd = pair[1];

	pid_t pid = fork_into(CLONE_NEWUSER | CLONE_PIDFD, &client->pidfd);
	if (pid < 0)
		return errno == EAGAIN || errno == ENOMEM ? fail_errno(error, "start the launcher")
							  : fail_user_namespace(error, "create one");
	if (pid == 0)
		launcher_main(launcher);
	move_to_another_cpu(pid);
	if (identity_map_launcher(&launcher->identity, pid, error) < 0)
		return -1;
	if (frame_send(pair[0], "", 1, NULL) < 0)
		return fail_errno(error, "start the launcher");
	client->socket_fd = steal_fd(&pair[0]);
	return 0;
}

int launcher_start(struct launcher_client *client, const struct launcher_config *config, struct error *error)
{
	*client = (struct launcher_client){ .socket_fd = -1, .pidfd = -1, .state_fd = -1 };
	if (config->mount_count > MAX_HOST_MOUNTS)
		return fail(error, ERROR_TOO_LARGE, "at most %d host folders can be mounted",
			    MAX_HOST_MOUNTS);
	client->state_fd = state_dir_open(config->state_dir, error);
	if (client->state_fd < 0)
		return -1;
	if (config->use_cgroups)
		cgroups_find(&client->cgroups);

	struct launcher launcher = { .config = config,
				     .identity = identity_choose(config->images_home != NULL),
				     .cgroups = client->cgroups,
				     .state_fd = client->state_fd };
	memset(launcher.tree_fds, -1, sizeof(launcher.tree_fds));
	int status = clone_mounts(&launcher, error) < 0 ? -1 : fork_launcher(client, &launcher, error);
	for (size_t i = 0; i < config->mount_count; i++)
		close_fd(&launcher.tree_fds[i]);
	return status;
}

void launcher_stop(struct launcher_client *client, bool wait)
{
	close_fd(&client->socket_fd);
	if (wait && client->pidfd >= 0)
		poll(&(struct pollfd){ .fd = client->pidfd, .events = POLLIN }, 1, TIMEOUT_MS);
	close_fd(&client->pidfd);
	close_fd(&client->state_fd);
	for (int i = 0; i < client->cgroups.hierarchy_count; i++)
		close_fd(&client->cgroups.parent_fds[i]);
}

static int await_greeting(int control_fd, struct frame_fds *fds, int64_t deadline_us, struct error *error)
{
	struct greeting greeting;
	if (frame_receive_by(control_fd, &greeting, sizeof(greeting), fds, deadline_us) < 0)
		return fail(error, ERROR_UNAVAILABLE, "the sandbox's guest did not start: %s",
			    strerror(errno));
	if (greeting.pid)
		return 0;
	*error = greeting.error;
	error_sanitize(error);
	return -1;
}

int launcher_create(const struct launcher_client *client, struct launcher_request request,
		    struct lease *lease, struct error *error)
{
	request.op = LAUNCHER_CREATE;
	cleanup_fd int lease_fd = frame_open_channel(client->socket_fd, &request, sizeof(request), NULL);

	int64_t deadline_us = deadline_after_ms(TIMEOUT_MS);
	struct launcher_reply reply;
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (lease_fd < 0 || frame_receive_by(lease_fd, &reply, sizeof(reply), &fds, deadline_us) < 0)
		return fail(error, ERROR_UNAVAILABLE, "reach the launcher: %s", strerror(errno));
	if (reply.failed) {
		*error = reply.error;
		return -1;
	}

	cleanup_frame_fds struct frame_fds egress = { 0 };
	if (await_greeting(fds.fd[0], &egress, deadline_us, error) < 0 ||
	    await_greeting(fds.fd[0], NULL, deadline_us, error) < 0)
		return -1;
	for (int i = 0; i < EGRESS_COUNT; i++)
		lease->egress_fds[i] = steal_fd(&egress.fd[i]);
	lease->fd = steal_fd(&lease_fd);
	memcpy(lease->name, reply.name, sizeof(lease->name));
	return steal_fd(&fds.fd[0]);
}

void launcher_sweep(const struct launcher_client *client)
{
	struct launcher_request request = { .op = LAUNCHER_SWEEP };
	frame_send(client->socket_fd, &request, sizeof(request), NULL);
}

int launcher_copy(const struct launcher_client *client, int from_fd, int to_fd, uint64_t max_bytes,
		  int cancel_fd, uint64_t *bytes, struct error *error)
{
	struct launcher_request request = { .op = LAUNCHER_COPY, .limits.disk_bytes = max_bytes };
	cleanup_fd int channel_fd = frame_open_channel(client->socket_fd, &request, sizeof(request),
						       &(struct frame_fds){ 2, { from_fd, to_fd } });
	struct pollfd waits[] = { { channel_fd, POLLIN }, { cancel_fd, POLLIN } };
	if (channel_fd >= 0 && TEMP_FAILURE_RETRY(poll(waits, LENGTH(waits), -1)) > 0 && !waits[0].revents) {
		/* This kills the copying child, which should be gone before its partial copy is removed. */
		shutdown(channel_fd, SHUT_WR);
		poll(waits, 1, CANCEL_TIMEOUT_MS);
		return fail(error, ERROR_CANCELLED, "the copy was cancelled");
	}
	struct copy_reply reply;
	if (channel_fd < 0 || frame_receive(channel_fd, &reply, sizeof(reply), NULL) < 0)
		return fail(error, ERROR_UNAVAILABLE, "the launcher did not finish copying the files: %s",
			    strerror(errno));
	*bytes = reply.bytes;
	if (reply.failed)
		*error = reply.error;
	return reply.failed ? -1 : 0;
}

void lease_measure_memory(const struct lease *lease, struct memory_use *use)
{
	struct launcher_request request = { .op = LAUNCHER_MEMORY };
	cleanup_fd int channel_fd = frame_open_channel(lease->fd, &request, sizeof(request), NULL);
	if (channel_fd >= 0)
		frame_receive_by(channel_fd, use, sizeof(*use), NULL, deadline_after_ms(TIMEOUT_MS));
}

void lease_rank_standbys(const struct lease *lease)
{
	struct launcher_request request = { .op = LAUNCHER_STANDBYS };
	cleanup_fd int channel_fd = frame_open_channel(lease->fd, &request, sizeof(request), NULL);
	if (channel_fd >= 0)
		frame_receive_by(channel_fd, &(char){ 0 }, 1, NULL, deadline_after_ms(TIMEOUT_MS));
}

int lease_open_root(const struct lease *lease)
{
	struct launcher_request request = { .op = LAUNCHER_ROOT };
	cleanup_fd int channel_fd = frame_open_channel(lease->fd, &request, sizeof(request), NULL);
	cleanup_frame_fds struct frame_fds fds = { 0 };
	if (channel_fd < 0 || frame_receive_by(channel_fd, &(int32_t){ 0 }, sizeof(int32_t), &fds,
					       deadline_after_ms(TIMEOUT_MS)) < 0)
		return -1;
	return fds.count == 1 ? steal_fd(&fds.fd[0]) : -1;
}

void lease_wake(const struct lease *lease)
{
	struct launcher_request request = { .op = LAUNCHER_WAKE };
	frame_send(lease->fd, &request, sizeof(request), NULL);
}

int lease_request_worker(const struct lease *lease, uint64_t tenant, enum warm_flavour flavour)
{
	struct launcher_request request = { .op = LAUNCHER_WORKER, .tenant = tenant, .flavour = flavour };
	return frame_open_channel(lease->fd, &request, sizeof(request), NULL);
}

void lease_read_breaches(const struct lease *lease, struct breaches *breaches)
{
	struct breaches reported;
	while (recv(lease->fd, &reported, sizeof(reported), MSG_DONTWAIT) == sizeof(reported))
		*breaches = reported;
}

void lease_end(const struct lease *lease)
{
	shutdown(lease->fd, SHUT_WR);
	poll(&(struct pollfd){ .fd = lease->fd, .events = POLLRDHUP }, 1, TIMEOUT_MS);
}
