#include "fake_backend.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backend/process.h"
#include "base/file_protocol.h"
#include "base/io.h"
#include "base/state_dir.h"
#include "base/tree.h"
#include "engine/supply/engine.h"

enum {
	AWAIT_MS = 20000
};

struct fake_box {
	struct box box;
	char *folder;
	int guest_fd;
	GThread *guest;
	atomic_bool ended;
};

struct fake_switches fake;

static struct {
	struct backend backend;
	struct backend_ops ops;
	const char *state_dir;
	struct {
		int open_fd; /* readable unless the step is stalled */
		atomic_uint stalled;
	} steps[FAKE_STEP_COUNT];
	atomic_uint boxes_made, live_boxes, processes;
} state;

void fake_stall(enum fake_step step)
{
	eventfd_read(state.steps[step].open_fd, &(eventfd_t){ 0 });
}

void fake_release(enum fake_step step)
{
	eventfd_write(state.steps[step].open_fd, 1);
}

bool fake_await_stalled(enum fake_step step, unsigned count)
{
	for (int waited_ms = 0; waited_ms < AWAIT_MS && state.steps[step].stalled < count; waited_ms++)
		poll(NULL, 0, 1);
	return state.steps[step].stalled >= count;
}

unsigned fake_live_boxes(void)
{
	return state.live_boxes;
}

unsigned fake_processes_started(void)
{
	return state.processes;
}

static bool is_stalled(enum fake_step step)
{
	bool stalled = poll(&(struct pollfd){ state.steps[step].open_fd, POLLIN }, 1, 0) == 0;
	state.steps[step].stalled += stalled;
	return stalled;
}

/* Returns false if @cancel_fd became readable first. */
static bool wait_at_step(enum fake_step step, int cancel_fd)
{
	struct pollfd waits[] = { { state.steps[step].open_fd, POLLIN }, { cancel_fd, POLLIN } };
	return !is_stalled(step) || (poll(waits, LENGTH(waits), -1) > 0 && !waits[1].revents);
}

static void serve_file(int channel_fd)
{
	static const char record[] = "d{\"packages\": [\"humanize\"]}";
	struct file_request request;
	struct file_reply reply = { .info.mode = S_IFDIR };
	if (frame_receive(channel_fd, &request, sizeof(request), NULL) < 0)
		return;
	if (request.op == FILE_REMOVE)
		fake.has_packages_to_restore = false;
	if (request.op == FILE_READ && fake.has_packages_to_restore) {
		reply.info = (struct file_info){ .size = strlen(record) - 1, .mode = S_IFREG };
		frame_send(channel_fd, &reply, sizeof(reply), NULL);
		frame_send(channel_fd, record, strlen(record), NULL);
		frame_send(channel_fd, &(char){ FILE_CHUNK_END }, 1, NULL);
	} else if (request.op == FILE_READ) {
		reply = (struct file_reply){ .failed = true, .error.kind = ERROR_NOT_FOUND };
	}
	frame_send(channel_fd, &reply, sizeof(reply), NULL);
}

/* Returns whether the channel is to stay open. */
static bool serve_request(const struct guest_request *request, int channel_fd)
{
	static const struct process_list nothing;
	static const size_t answer_sizes[GUEST_OP_COUNT] = { [GUEST_LIST_PROCESSES] =
								     sizeof(struct process_list),
							     [GUEST_USAGE] = sizeof(struct box_usage),
							     [GUEST_FREEZE] = 1 };
	if (request->op == GUEST_FILE) {
		serve_file(channel_fd);
	} else if (request->op == GUEST_SPAWN) {
		state.processes++;
		frame_send(channel_fd, &(struct run_status){ RUN_STARTED, 2 }, sizeof(struct run_status),
			   NULL);
		if (is_stalled(FAKE_PROCESS))
			return true;
		frame_send(channel_fd, &(struct run_status){ RUN_EXITED, 2 }, sizeof(struct run_status),
			   NULL);
	} else if (answer_sizes[request->op]) {
		if (is_stalled(FAKE_ANSWER))
			return true;
		frame_send(channel_fd, &nothing, answer_sizes[request->op], NULL);
	}
	return false;
}

static void *run_guest(void *user)
{
	struct fake_box *box = user;
	g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(int));
	struct guest_request request;
	for (struct frame_fds fds = { 0 }; frame_receive(box->guest_fd, &request, sizeof(request), &fds) == 0;
	     frame_fds_close(&fds))
		if (serve_request(&request, fds.fd[0]))
			g_array_append_vals(kept, &(int){ steal_fd(&fds.fd[0]) }, 1);
	for (unsigned i = 0; i < kept->len; i++)
		close(g_array_index(kept, int, i));
	return NULL;
}

static char *folder_for(const struct box_params *params)
{
	if (params->kept_name)
		return g_build_filename(state.state_dir, SANDBOXES_FOLDER, params->kept_name, NULL);
	if (params->staging_name)
		return g_build_filename(state.state_dir, SCRATCH_FOLDER, params->staging_name, NULL);
	char *folder = g_strdup_printf("%s/" SCRATCH_FOLDER "/box%u", state.state_dir, state.boxes_made++);
	mkdir(folder, 0700);
	return folder;
}

static struct box *create(struct backend *backend, const struct box_params *params, struct error *error)
{
	int pair[2];
	wait_at_step(FAKE_CREATE, -1);
	if (fake.cannot_create || frame_pair(pair) < 0) {
		error_set(error, ERROR_UNAVAILABLE, "no box can be made");
		return NULL;
	}
	struct fake_box *box = g_new(struct fake_box, 1);
	*box = (struct fake_box){ { backend, pair[0], .egress_fds = { -1, -1 } },
				  folder_for(params),
				  pair[1] };
	box->guest = g_thread_new("guest", run_guest, box);
	state.live_boxes++;
	return &box->box;
}

static int keep(struct box *box, const char *kept_name, struct error *error)
{
	g_autofree char *kept = g_build_filename(state.state_dir, SANDBOXES_FOLDER, kept_name, NULL);
	return rename(((struct fake_box *)box)->folder, kept) < 0 ? fail_errno(error, "keep %s", kept) : 0;
}

static int forget(struct backend *backend G_GNUC_UNUSED, const char *kept_name, struct error *error)
{
	if (fake.cannot_forget)
		return fail(error, ERROR_INTERNAL, "the files cannot be deleted");
	g_autofree char *kept = g_build_filename(state.state_dir, SANDBOXES_FOLDER, kept_name, NULL);
	tree_remove(AT_FDCWD, kept);
	return 0;
}

static void end(struct box *base)
{
	state.live_boxes -= !atomic_exchange(&((struct fake_box *)base)->ended, true);
	shutdown(base->control_fd, SHUT_RDWR);
}

static void destroy(struct box *base)
{
	struct fake_box *box = (struct fake_box *)base;
	end(base);
	g_thread_join(box->guest);
	if (base->egress)
		base->release_egress(base->egress);
	close(base->control_fd);
	close(box->guest_fd);
	g_free(box->folder);
	g_free(box);
}

static int sync_files(struct box *box, char **note G_GNUC_UNUSED, struct error *error)
{
	return wait_at_step(FAKE_SETTLE, box->control_fd)
		       ? 0
		       : fail(error, ERROR_UNAVAILABLE, "the box was lost");
}

static int copy_files(struct backend *backend G_GNUC_UNUSED, int from_fd, int to_fd,
		      uint64_t max_bytes G_GNUC_UNUSED, int cancel_fd, uint64_t *bytes, struct error *error)
{
	if (!wait_at_step(FAKE_COPY, cancel_fd))
		return fail(error, ERROR_CANCELLED, "the copy was cancelled");
	*bytes = 0;
	/* Tests replace the file and never write to it, so a link is as good as a copy. */
	if (linkat(from_fd, FAKE_CONTENT, to_fd, FAKE_CONTENT, 0) < 0 && errno != ENOENT)
		return fail_errno(error, "copy");
	return 0;
}

static void close_backend(struct backend *backend G_GNUC_UNUSED, bool wait G_GNUC_UNUSED)
{
	for (enum fake_step step = 0; step < FAKE_STEP_COUNT; step++)
		close(state.steps[step].open_fd);
}

static void describe(struct backend *backend G_GNUC_UNUSED, struct backend_facts *facts)
{
	*facts = (struct backend_facts){ .always_cold = true, .alive = true };
}

static bool has_program(struct backend *backend G_GNUC_UNUSED, const char *name G_GNUC_UNUSED)
{
	return true;
}

static void wake(struct box *box G_GNUC_UNUSED)
{
}

static void sweep(struct backend *backend G_GNUC_UNUSED)
{
}

static void read_breaches(struct box *box G_GNUC_UNUSED, struct breaches *breaches)
{
	*breaches = (struct breaches){ 0 };
}

static int open_workspace(struct box *box G_GNUC_UNUSED)
{
	return -1;
}

static struct backend *open_fake(const struct backend_params *params, struct error *error G_GNUC_UNUSED)
{
	fake = (struct fake_switches){ 0 };
	state = (typeof(state)){
		.backend = { &state.ops },
		.ops = { "fake", .close = close_backend, .describe = describe, .has_program = has_program,
			 .create = create, .keep = keep, .forget = forget, .end = end, .destroy = destroy,
			 .wake = wake, .read_breaches = read_breaches, .open_workspace = open_workspace,
			 .copy_files = copy_files, .sweep = sweep },
		.state_dir = params->launcher->state_dir,
	};
	for (enum fake_step step = 0; step < FAKE_STEP_COUNT; step++)
		state.steps[step].open_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
	cleanup_fd int state_fd = open(state.state_dir, O_DIRECTORY | O_CLOEXEC);
	mkdirat(state_fd, SCRATCH_FOLDER, 0700);
	mkdirat(state_fd, SANDBOXES_FOLDER, 0700);
	return &state.backend;
}

static struct backend *open_settling(const struct backend_params *params, struct error *error)
{
	struct backend *backend = open_fake(params, error);
	state.ops.sync_files = sync_files;
	return backend;
}

const struct backend_kind fake_kind = { "fake", open_fake };
const struct backend_kind fake_settling_kind = { "fake", open_settling };
