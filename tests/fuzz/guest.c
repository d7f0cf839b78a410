/*
 * Fuzzes the host's reading of the guest's frames. The input is a call's letter, then the frames that answer
 * it: each a byte for its size, one for its descriptors, one to fill it with, a length, and that many bytes
 * to put at its start.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>

#include "backend/files.h"
#include "backend/process.h"
#include "engine/box/files/files.h"
#include "fuzz.h"

enum {
	MAX_FRAMES = 12,
	MAX_FDS = FRAME_MAX_FDS + 3,
	WANTED_ENTRIES = 4,
	WANTED_BYTES = 300,
	WATCHED_FDS = 40
};

static struct input answers;
static int spare_fds[3]; /* the last alone is a TCP socket. None is connected */

static void send_answer(int fd)
{
	static const size_t sizes[] = { sizeof(struct run_status), sizeof(struct file_reply),
					sizeof(struct process_list), sizeof(struct greeting),
					sizeof(struct file_chunk) + 1 };
	static char frame[sizeof(struct file_chunk) + 1];
	uint8_t shape = take_byte(&answers) % (2 * LENGTH(sizes));
	uint8_t rights = take_byte(&answers);
	uint8_t filling = take_byte(&answers);
	struct input start = take_bytes(&answers, take_byte(&answers));
	size_t size = shape < LENGTH(sizes) ? sizes[shape] : start.size;
	memset(frame, filling, size);
	memcpy(frame, start.data, start.size);

	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int) * MAX_FDS)];
	} control = { 0 };
	size_t count = (rights & 15) % (MAX_FDS + 1);
	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(int) * count), SOL_SOCKET, SCM_RIGHTS };
	for (size_t i = 0; i < count; i++)
		memcpy(control.bytes + CMSG_LEN(sizeof(int) * i),
		       &spare_fds[(rights >> 4) % LENGTH(spare_fds)], sizeof(int));
	struct msghdr message = { .msg_iov = &(struct iovec){ frame, size },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = count ? CMSG_SPACE(sizeof(int) * count) : 0 };
	sendmsg(fd, &message, MSG_DONTWAIT);
}

/* Returns a socket on which the answers are queued, and whose peer has closed. */
static int open_answered(void)
{
	int pair[2];
	g_assert_no_errno(frame_pair(pair));
	for (int i = 0; i < MAX_FRAMES && answers.size > 0; i++)
		send_answer(pair[1]);
	close(pair[1]);
	return pair[0];
}

/* The linker puts this in the place of frame_open_channel_by. */
int __wrap_frame_open_channel_by(int socket_fd, const void *frame, size_t size, const struct frame_fds *fds,
				 int64_t deadline_us);
int __wrap_frame_open_channel_by(int socket_fd G_GNUC_UNUSED, const void *frame G_GNUC_UNUSED,
				 size_t size G_GNUC_UNUSED, const struct frame_fds *fds G_GNUC_UNUSED,
				 int64_t deadline_us G_GNUC_UNUSED)
{
	return open_answered();
}

static int run_process(const struct box_view *view, bool warm, struct error *error)
{
	struct job job = { .tag = 1,
			   .argv = (char *[]){ "true", NULL },
			   .env = (char *[]){ NULL },
			   .cwd = "/",
			   .script_name = "" };
	struct frame_fds none = { 0 };
	cleanup_process struct process process = PROCESS_INIT;
	struct input all = answers;
	answers = take_bytes(&all, warm ? all.size / 2 : 0);
	cleanup_fd int worker_fd = open_answered();
	answers = all;

	struct run_status status;
	if ((warm ? process_spawn_warm(view->box, worker_fd, &job, &none, 0, &process, error)
		  : process_spawn(view->box, &job, &none, 0, &process, error)) < 0)
		return -1;
	g_assert_cmpint(process.pid, >, 0);
	if (process_read_exit(&process, &status, error) < 0)
		return -1;
	g_assert_cmpuint(status.kind, ==, RUN_EXITED);
	return 0;
}

static int run_cold(const struct box_view *view, struct error *error)
{
	return run_process(view, false, error);
}

static int run_warm(const struct box_view *view, struct error *error)
{
	return run_process(view, true, error);
}

static int count_processes(const struct box_view *view, struct error *error)
{
	struct process_list list;
	if (box_list_processes(view->box, &list, error) < 0)
		return -1;
	g_assert_cmpuint(list.count, <=, LENGTH(list.processes));
	return 0;
}

static int open_socket(const struct box_view *view, struct error *error)
{
	cleanup_fd int fd = box_open_socket(view->box, AF_INET, error);
	if (fd < 0)
		return -1;
	int protocol = 0;
	getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof(protocol) });
	g_assert_cmpint(protocol, ==, IPPROTO_TCP);
	g_assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
	g_assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
	fcntl(fd, F_SETFL, 0);
	return 0;
}

static int open_terminal(const struct box_view *view, struct error *error)
{
	g_assert_cmpint(box_open_terminal(view->box, error), ==, -1);
	return -1;
}

static void assert_sound_entry(const struct file_entry *entry)
{
	json_t *object = file_entry_to_json(entry);
	g_assert_true(g_str_has_prefix(entry->path, "/asked"));
	g_assert_cmpint(json_integer_value(json_object_get(object, "size")), >=, 0);
	assert_sound_json(object);
}

static int describe_file(const struct box_view *view, struct error *error)
{
	cleanup_with(file_entry_clear) struct file_entry entry = { 0 };
	if (files_stat(view, "/asked", &entry, error) < 0)
		return -1;
	assert_sound_entry(&entry);
	return 0;
}

static void assert_beneath_asked(const char *path)
{
	g_autofree char *plain = g_canonicalize_filename(path, "/");
	g_assert_true(g_str_equal(plain, "/asked") || g_str_has_prefix(plain, "/asked/"));
}

static int list_folder(const struct box_view *view, struct error *error)
{
	cleanup_with(file_listing_clear) struct file_listing listing = { 0 };
	if (files_list(view, "/asked", &(struct file_query){ .limit = WANTED_ENTRIES }, &listing, error) < 0)
		return -1;
	g_assert_cmpuint(listing.entries->len, <=, WANTED_ENTRIES);
	for (unsigned i = 0; i < listing.entries->len; i++) {
		const struct file_entry *entry = &g_array_index(listing.entries, struct file_entry, i);
		assert_sound_entry(entry);
		assert_beneath_asked(entry->path);
	}
	return 0;
}

static int read_file(const struct box_view *view, struct error *error)
{
	g_autoptr(GBytes) content = files_read(view, "/asked", 0, WANTED_BYTES, NULL, error);
	g_assert_true(!content || g_bytes_get_size(content) <= WANTED_BYTES);
	return content ? 0 : -1;
}

static int read_attributes(const struct box_view *view, struct error *error)
{
	json_t *attributes = files_read_attributes(view, "/asked", error);
	if (!attributes)
		return -1;
	assert_sound_json(attributes);
	return 0;
}

static int watch_folder(const struct box_view *view, struct error *error)
{
	g_autoptr(watch_t) watch = watch_begin(view, "/asked", true, error);
	struct file_event event;
	while (watch && watch_next(watch, -1, 0, &event, error) > 0) {
		assert_beneath_asked(event.path);
		assert_sound_json(file_event_to_json(&event));
		file_event_clear(&event);
	}
	return -1;
}

static int upload_file(const struct box_view *view, struct error *error)
{
	struct file_reply reply;
	cleanup_fd int channel_fd =
		box_file_request(view->box, &(struct file_request){ .op = FILE_WRITE }, &reply, error);
	/* Nobody is reading, so it cannot have been written. */
	g_assert_true(channel_fd < 0 || box_write_some(channel_fd, "x", 1, error) < 0);
	return -1;
}

static uint64_t open_descriptors(void)
{
	uint64_t set = 0;
	for (int fd = 0; fd < WATCHED_FDS; fd++)
		set |= (uint64_t)(fcntl(fd, F_GETFD) >= 0) << fd;
	return set;
}

static void wake(struct box *box G_GNUC_UNUSED)
{
}

void fuzz_one(struct input input)
{
	static int (*const calls[])(const struct box_view *, struct error *) = {
		run_cold,    run_warm,  count_processes, open_socket,  open_terminal, describe_file,
		list_folder, read_file, read_attributes, watch_folder, upload_file,
	};
	static const struct backend_ops ops = { .wake = wake };
	if (!spare_fds[0]) {
		spare_fds[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
		spare_fds[1] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
		spare_fds[2] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	}
	struct box box = { .backend = &(struct backend){ &ops }, .control_fd = -1 };
	struct box_view view = { .box = &box, .spec = &(struct sandbox_spec){ 0 } };
	struct error error;
	memset(&error, 0xff, sizeof(error));

	uint64_t before = open_descriptors();
	size_t call = (uint8_t)(take_byte(&input) - 'a') % LENGTH(calls);
	answers = input;
	if (calls[call](&view, &error) < 0)
		assert_sound_error(&error);
	g_assert_cmphex(open_descriptors(), ==, before);
}
