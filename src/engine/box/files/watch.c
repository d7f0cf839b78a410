/* Watching a folder for changes. */
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "engine/box/files/internal.h"

struct watch {
	int channel_fd;
	struct file_request request;
	struct file_chunk chunk;
};

struct watch *watch_begin(const struct box_view *view, const char *path, bool recursive, struct error *error)
{
	g_autoptr(watch_t) watch = g_new(struct watch, 1);
	watch->request = (struct file_request){ .op = FILE_WATCH, .flags = recursive ? FILE_RECURSIVE : 0 };
	struct file_reply reply;
	watch->channel_fd = files_send_request(view, path, &watch->request, &reply, error);
	return watch->channel_fd < 0 ? NULL : g_steal_pointer(&watch);
}

int watch_next(struct watch *watch, int hangup_fd, int64_t deadline_us, struct file_event *event,
	       struct error *error)
{
	struct pollfd waits[] = { { hangup_fd, POLLRDHUP }, { watch->channel_fd, POLLIN } };
	if (TEMP_FAILURE_RETRY(poll(waits, LENGTH(waits), deadline_poll_ms(deadline_us))) <= 0)
		return 0;
	if (waits[0].revents)
		return fail(error, ERROR_CANCELLED, "the client has gone");

	struct received_record received;
	struct file_reply reply;
	ssize_t size = box_read_entry(watch->channel_fd, &watch->chunk, &received, &reply, error);
	if (size <= 0)
		return size < 0 ? -1 : fail(error, ERROR_UNAVAILABLE, "the sandbox ended the watch");
	*event = (struct file_event){
		.change = received.record.change,
		.path = g_build_filename(watch->request.path, received.path, NULL),
		.is_folder = S_ISDIR(received.record.info.mode),
	};
	return 1;
}

void watch_free(struct watch *watch)
{
	if (watch)
		close_fd(&watch->channel_fd);
	g_free(watch);
}

void file_event_clear(struct file_event *event)
{
	g_clear_pointer(&event->path, g_free);
}

json_t *file_event_to_json(const struct file_event *event)
{
	static const char *const names[FILE_CHANGE_COUNT] = {
		[FILE_CREATED] = "created",       [FILE_WRITTEN] = "written",
		[FILE_REMOVED] = "removed",       [FILE_MOVED_FROM] = "moved_from",
		[FILE_MOVED_TO] = "moved_to",     [FILE_ATTRIBUTES_CHANGED] = "attributes",
		[FILE_CHANGES_LOST] = "overflow",
	};
	json_t *object = json_pack("{ss}", "type", names[event->change]);
	json_set_path(object, event->path);
	json_object_set_new(object, "is_directory", json_boolean(event->is_folder));
	return object;
}
