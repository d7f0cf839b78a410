#include "engine/interpreter/timeout_watch.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/socket.h>

#include "backend/freeze.h"
#include "base/clock.h"
#include "util/thread.h"

/* The sum of these is well under the time after which the guest kills an overdue cell's interpreter. */
enum {
	CHECK_INTERVAL_US = 100000,
	STALL_US = 1000000
};

static GMutex lock;
static GSList *watches;
static bool has_thread;

static void check_client(struct timeout_watch *watch)
{
	int unsent_bytes = 0;
	bool is_full = poll(&(struct pollfd){ watch->client_fd, POLLOUT }, 1, 0) == 0 &&
		       ioctl(watch->client_fd, SIOCOUTQ, &unsent_bytes) == 0;
	if (!is_full || unsent_bytes != watch->unsent_bytes)
		watch->progress_us = clock_now_us();
	watch->unsent_bytes = unsent_bytes;
	if (clock_now_us() - watch->progress_us > STALL_US && box_now_us(watch->box) >= watch->deadline_us)
		shutdown(watch->client_fd, SHUT_RDWR);
}

static void *watch_clients(void *unused G_GNUC_UNUSED)
{
	for (;;) {
		g_usleep(CHECK_INTERVAL_US);
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
		has_thread = watches != NULL;
		if (!has_thread)
			return NULL;
		for (const GSList *node = watches; node; node = node->next)
			check_client(node->data);
	}
}

void timeout_watch_begin(struct timeout_watch *watch, const struct box *box, const struct run_io *io,
			 int64_t deadline_us)
{
	if (!io->on_output || io->backpressure_fd || io->hangup_fd < 0 || deadline_us == NO_DEADLINE)
		return;
	*watch = (struct timeout_watch){ box, io->hangup_fd, deadline_us, .progress_us = clock_now_us() };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	watches = g_slist_prepend(watches, watch);
	/* If the host has no thread to spare, the guest's own deadline still stops the code. */
	if (!has_thread)
		has_thread =
			thread_start_detached("timeouts", watch_clients, NULL, &(struct error){ 0 }) == 0;
}

void timeout_watch_end(struct timeout_watch *watch)
{
	if (!watch->box)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	watches = g_slist_remove(watches, watch);
	watch->box = NULL;
}
