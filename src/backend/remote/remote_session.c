#include "backend/remote/remote_session.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/assets.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "util/thread.h"

#define UNPACKER "remote/unpack.py"

enum {
	BATCH_BYTES = 1 << 20,
	FIRST_RENEWAL_MS = 1000, /* a short run is over by then */
	MIN_RENEWAL_REST_MS = 1000,
	MAX_RENEWAL_REST_MS = RENTAL_TERM_S * 1000 / 5,
	ENDING_MS = RENTAL_TERM_S * 1000 / 2, /* with no more left than this, a sandbox is ending */
	FIRST_DELETE_REST_MS = 250,
	MAX_DELETE_REST_MS = 16000,
	CLOSING_TIMEOUT_S = 5,
};

struct link {
	struct provider *provider;
	struct rental rental;
	int broken_fd; /* an eventfd */
	GString *bundle;
	int to_near_fd;
	int from_near_fd;
	bool is_started;
	atomic_bool is_ending;

	GMutex lock;
	GThread *sender;
	GThread *renewer;
	bool has_failure;
	struct error failure;
};

static void link_clear(void *pointer)
{
	struct link *link = pointer;
	struct rental *rental = &link->rental;
	g_free(rental->name);
	g_free(rental->id);
	json_decref(rental->far_settings);
	g_free(rental->url);
	g_strfreev(rental->headers);
	g_free(rental->process);
	g_free(rental->complaint);
	close_fd(&link->broken_fd);
	g_mutex_clear(&link->lock);
}

void link_break(struct link *link)
{
	eventfd_write(link->broken_fd, 1);
}

/* The first failure is the cause. A cancellation is only what the other thread sees of it. */
static void break_with(struct link *link, const struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&link->lock);
	if (!link->has_failure && error->kind != ERROR_CANCELLED) {
		link->has_failure = true;
		link->failure = *error;
		link->failure.kind = ERROR_UNAVAILABLE;
	}
	link_break(link);
}

int link_check(struct link *link, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&link->lock);
	if (link->has_failure)
		*error = link->failure;
	return link->has_failure ? -1 : 0;
}

/* Adds all that the near end has written by now, up to a batch. */
static int gather(int fd, GString *batch, struct error *error)
{
	char bytes[1 << 16];
	while (batch->len < BATCH_BYTES && poll(&(struct pollfd){ fd, POLLIN }, 1, 0) > 0) {
		ssize_t size = read(fd, bytes, sizeof(bytes));
		if (size <= 0)
			return fail(error, ERROR_CANCELLED, "the near end has let go");
		g_string_append_len(batch, bytes, size);
	}
	return 0;
}

/* A batch is whole lines after a line end, so that what a failed try left of one spoils no other. */
static int send_lines(struct link *link, GString *batch, struct error *error)
{
	if (gather(link->from_near_fd, batch, error) < 0)
		return -1;
	size_t last = (size_t)((char *)memrchr(batch->str, '\n', batch->len) - batch->str);
	if (last == 0)
		return batch->len < BATCH_BYTES ? 0 : fail(error, ERROR_INTERNAL, "a message is too long");
	int status = link->provider->service->send(&link->rental, batch->str, last + 1, error);
	g_string_erase(batch, 0, (gssize)last);
	return status;
}

static void *keep_sending(void *user)
{
	struct link *link = user;
	struct error error = { ERROR_CANCELLED };
	g_autoptr(GString) batch = g_string_new("\n");
	link->rental.keeper = http_session_new();
	struct pollfd watch[] = { { link->broken_fd, POLLIN }, { link->from_near_fd, POLLIN } };
	do
		poll(watch, LENGTH(watch), -1);
	while (!watch[0].revents && send_lines(link, batch, &error) == 0);
	http_session_free(link->rental.keeper);
	break_with(link, &error);
	return NULL;
}

/* Renewals come closer together as the sandbox nears the point where it counts as ending. */
static void *keep_renewing(void *user)
{
	struct link *link = user;
	const struct service *service = link->provider->service;
	int64_t end_us = link->rental.asked_us + (int64_t)RENTAL_TERM_S * G_USEC_PER_SEC;
	struct error error;
	for (int64_t rest_ms = FIRST_RENEWAL_MS; rental_rest(&link->rental, rest_ms, &error) == 0;) {
		int64_t renewed_end_us = deadline_after_ms((int64_t)RENTAL_TERM_S * 1000);
		if (service->renew(&link->rental, &renewed_end_us, &error) == 0)
			end_us = renewed_end_us;
		int64_t spare_ms = (end_us - clock_now_us()) / 1000 - ENDING_MS;
		link->is_ending = spare_ms <= 0;
		rest_ms = spare_ms > 0 ? CLAMP(spare_ms / 2, MIN_RENEWAL_REST_MS, MAX_RENEWAL_REST_MS)
				       : MAX_RENEWAL_REST_MS / 4;
	}
	return NULL;
}

bool link_is_ending(const struct link *link)
{
	return link->is_ending;
}

static int start_helpers(struct link *link, struct error *error)
{
	link->sender = thread_start("remote-send", keep_sending, link, error);
	link->renewer = link->sender ? thread_start("remote-renew", keep_renewing, link, error) : NULL;
	return link->renewer ? 0 : -1;
}

static int pass_to_near(void *context, const void *data, size_t size, struct error *error)
{
	struct link *link = context;
	if (!link->sender && start_helpers(link, error) < 0)
		return -1;
	if (write_all(link->to_near_fd, data, size) < 0)
		return fail(error, ERROR_CANCELLED, "the near end has let go");
	return 0;
}

static void carry(struct link *link)
{
	const struct service *service = link->provider->service;
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *path = g_strconcat("/tmp/.sandlot-", unique, ".py", NULL);
	g_autofree char *command = g_strconcat("python3 -I -B -W ignore ", path, NULL);
	struct error error;
	int status = service->upload(&link->rental, path, link->bundle, &error);
	g_string_free(link->bundle, TRUE);
	if (status == 0)
		service->follow(&link->rental, command, pass_to_near, link, &error);
	break_with(link, &error);
	close_fd(&link->to_near_fd);
	if (link->sender)
		g_thread_join(link->sender);
	if (link->renewer)
		g_thread_join(link->renewer);
	close_fd(&link->from_near_fd);
}

/* Through an outage, until the service would have done it anyway. */
static void delete_sandbox(struct link *link)
{
	struct provider *provider = link->provider;
	int64_t deadline_us = deadline_after_ms((int64_t)RENTAL_TERM_S * 1000);
	link->rental.cancel_fd = 0;
	struct error error;
	bool is_last = false;
	for (int rest_ms = FIRST_DELETE_REST_MS; provider->service->destroy(&link->rental, &error) < 0;
	     rest_ms = MIN(rest_ms * 2, MAX_DELETE_REST_MS)) {
		if (is_last || error.kind == ERROR_NOT_FOUND || clock_now_us() >= deadline_us)
			return;
		is_last = poll(&(struct pollfd){ provider->closing_fd, POLLIN }, 1, rest_ms) > 0;
	}
}

static void *live(void *user)
{
	struct link *link = user;
	struct provider *provider = link->provider;
	if (link->bundle)
		carry(link);
	delete_sandbox(link);
	g_atomic_rc_box_release_full(link, link_clear);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&provider->lock);
	if (--provider->links == 0)
		g_cond_broadcast(&provider->all_gone);
	return NULL;
}

static int start_thread(struct link *link, struct error *error)
{
	link->rental.cancel_fd = link->broken_fd;
	g_atomic_rc_box_acquire(link);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&link->provider->lock);

	/* Signals are for the threads that wait for them. */
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	link->is_started = thread_start_detached("remote", live, link, error) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	link->provider->links += link->is_started;
	if (link->is_started)
		return 0;
	g_atomic_rc_box_release_full(link, link_clear);
	return -1;
}

struct link *link_new(struct provider *provider, bool open_network, struct error *error)
{
	struct link *link = g_atomic_rc_box_new(struct link);
	*link = (struct link){
		.provider = provider,
		.rental = { &provider->account, provider->timeout_ms, provider->closing_fd },
		.broken_fd = eventfd(0, EFD_CLOEXEC),
	};
	g_autofree char *unique = g_uuid_string_random();
	link->rental.name = g_strconcat("sandlot-", unique, NULL);
	link->rental.asked_us = clock_now_us();
	g_mutex_init(&link->lock);
	if (link->broken_fd < 0)
		error_set_errno(error, "make an event");
	else if (provider->service->create(&link->rental, open_network, error) == 0)
		return link;
	link_free(link);
	return NULL;
}

/* The unpacker, and a call that hands it every driver. Python reads a JSON object of strings as it is. */
static GString *make_bundle(const json_t *settings)
{
	GString *bundle = g_string_new(NULL);
	json_auto_t *files = json_object();
	for (const struct asset *asset = assets; asset < assets + asset_count; asset++) {
		size_t size = (size_t)(asset->end - asset->start);
		if (g_str_equal(asset->path, UNPACKER))
			g_string_append_len(bundle, asset->start, (gssize)size);
		else if (!g_str_has_prefix(asset->path, HOST_ASSETS) &&
			 g_utf8_validate_len(asset->start, size, NULL))
			json_object_set_new(files, asset->path, json_stringn_nocheck(asset->start, size));
	}
	cleanup_free char *files_text = json_dumps(files, JSON_COMPACT);
	cleanup_free char *settings_text = json_dumps(settings, JSON_COMPACT);
	g_string_append_printf(bundle, "\nmain(%s, %s)\n", files_text, settings_text);
	return bundle;
}

int link_start(struct link *link, const json_t *settings, int to_near_fd, int from_near_fd,
	       struct error *error)
{
	json_auto_t *all = json_deep_copy(settings);
	json_object_update(all, link->rental.far_settings);
	link->bundle = make_bundle(all);
	link->to_near_fd = to_near_fd;
	link->from_near_fd = from_near_fd;
	if (start_thread(link, error) == 0)
		return 0;
	g_string_free(g_steal_pointer(&link->bundle), TRUE);
	close_fd(&link->to_near_fd);
	close_fd(&link->from_near_fd);
	error->kind = ERROR_INVALID; /* no fault of the service's */
	return -1;
}

void link_free(struct link *link)
{
	link_break(link);
	struct error ignored;
	/* With no thread to wait out an outage, one try must do. The service ends it anyway, after its term.
	 */
	if (!link->is_started && (link->rental.id || link->rental.may_have_strays) &&
	    start_thread(link, &ignored) < 0) {
		link->rental.cancel_fd = 0;
		link->provider->service->destroy(&link->rental, &ignored);
	}
	g_atomic_rc_box_release_full(link, link_clear);
}

bool provider_await_links(struct provider *provider)
{
	int64_t end_us = g_get_monotonic_time() + (int64_t)CLOSING_TIMEOUT_S * G_USEC_PER_SEC;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&provider->lock);
	while (provider->links > 0 && g_cond_wait_until(&provider->all_gone, &provider->lock, end_us))
		continue;
	return provider->links == 0;
}
