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
	MIN_RENEWAL_DELAY_MS = 1000,
	MAX_RENEWAL_DELAY_MS = REMOTE_TTL_S * 1000 / 5,
	ENDING_MS = REMOTE_TTL_S * 1000 / 2, /* with no more left than this, a sandbox is ending */
	FIRST_DELETE_DELAY_MS = 250,
	MAX_DELETE_DELAY_MS = 16000,
	CLOSING_TIMEOUT_S = 5,
};

struct remote_session {
	struct provider *provider;
	struct remote_sandbox sandbox;
	int abort_fd; /* an eventfd, written to end the session */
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

static void remote_session_clear(void *pointer)
{
	struct remote_session *session = pointer;
	struct remote_sandbox *sandbox = &session->sandbox;
	g_free(sandbox->name);
	g_free(sandbox->id);
	json_decref(sandbox->far_settings);
	g_free(sandbox->url);
	g_strfreev(sandbox->headers);
	g_free(sandbox->process);
	g_free(sandbox->stderr_tail);
	close_fd(&session->abort_fd);
	g_mutex_clear(&session->lock);
}

void remote_session_abort(struct remote_session *session)
{
	eventfd_write(session->abort_fd, 1);
}

/* Only the first failure is recorded. A cancellation is just how the other threads see that failure. */
static void abort_with_error(struct remote_session *session, const struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&session->lock);
	if (!session->has_failure && error->kind != ERROR_CANCELLED) {
		session->has_failure = true;
		session->failure = *error;
		session->failure.kind = ERROR_UNAVAILABLE;
	}
	remote_session_abort(session);
}

int remote_session_check(struct remote_session *session, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&session->lock);
	if (session->has_failure)
		*error = session->failure;
	return session->has_failure ? -1 : 0;
}

/* Adds all that the near end has written by now, up to a batch. */
static int read_available(int fd, GString *batch, struct error *error)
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

/*
 * Sends whole lines only. Each batch starts with a newline, so that a line which a failed try cut short
 * cannot run into the next.
 */
static int send_lines(struct remote_session *session, GString *batch, struct error *error)
{
	if (read_available(session->from_near_fd, batch, error) < 0)
		return -1;
	size_t last = (size_t)((char *)memrchr(batch->str, '\n', batch->len) - batch->str);
	if (last == 0)
		return batch->len < BATCH_BYTES ? 0 : fail(error, ERROR_INTERNAL, "a message is too long");
	int status = session->provider->service->send(&session->sandbox, batch->str, last + 1, error);
	g_string_erase(batch, 0, (gssize)last);
	return status;
}

static void *sender_main(void *user)
{
	struct remote_session *session = user;
	struct error error = { ERROR_CANCELLED };
	g_autoptr(GString) batch = g_string_new("\n");
	session->sandbox.http_session = http_session_new();
	struct pollfd watch[] = { { session->abort_fd, POLLIN }, { session->from_near_fd, POLLIN } };
	do
		poll(watch, LENGTH(watch), -1);
	while (!watch[0].revents && send_lines(session, batch, &error) == 0);
	http_session_free(session->sandbox.http_session);
	abort_with_error(session, &error);
	return NULL;
}

/* Renewals come closer together as the sandbox nears the point where it counts as ending. */
static void *renewer_main(void *user)
{
	struct remote_session *session = user;
	const struct service_ops *service = session->provider->service;
	int64_t end_us = session->sandbox.requested_us + (int64_t)REMOTE_TTL_S * G_USEC_PER_SEC;
	struct error error;
	for (int64_t delay_ms = FIRST_RENEWAL_MS;
	     remote_sandbox_sleep(&session->sandbox, delay_ms, &error) == 0;) {
		int64_t renewed_end_us = deadline_after_ms((int64_t)REMOTE_TTL_S * 1000);
		if (service->renew(&session->sandbox, &renewed_end_us, &error) == 0)
			end_us = renewed_end_us;
		int64_t spare_ms = (end_us - clock_now_us()) / 1000 - ENDING_MS;
		session->is_ending = spare_ms <= 0;
		delay_ms = spare_ms > 0 ? CLAMP(spare_ms / 2, MIN_RENEWAL_DELAY_MS, MAX_RENEWAL_DELAY_MS)
					: MAX_RENEWAL_DELAY_MS / 4;
	}
	return NULL;
}

bool remote_session_is_ending(const struct remote_session *session)
{
	return session->is_ending;
}

static int start_sender_and_renewer(struct remote_session *session, struct error *error)
{
	session->sender = thread_start("remote-send", sender_main, session, error);
	session->renewer =
		session->sender ? thread_start("remote-renew", renewer_main, session, error) : NULL;
	return session->renewer ? 0 : -1;
}

static int pass_to_near(void *context, const void *data, size_t size, struct error *error)
{
	struct remote_session *session = context;
	if (!session->sender && start_sender_and_renewer(session, error) < 0)
		return -1;
	if (write_all(session->to_near_fd, data, size) < 0)
		return fail(error, ERROR_CANCELLED, "the near end has let go");
	return 0;
}

/* Uploads and starts the far end, and passes on its output until the session ends. */
static void run_far_end(struct remote_session *session)
{
	const struct service_ops *service = session->provider->service;
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *path = g_strconcat("/tmp/.sandlot-", unique, ".py", NULL);
	g_autofree char *command = g_strconcat("python3 -I -B -W ignore ", path, NULL);
	struct error error;
	int status = service->upload(&session->sandbox, path, session->bundle, &error);
	g_string_free(session->bundle, TRUE);
	if (status == 0)
		service->follow(&session->sandbox, command, pass_to_near, session, &error);
	abort_with_error(session, &error);
	close_fd(&session->to_near_fd);
	if (session->sender)
		g_thread_join(session->sender);
	if (session->renewer)
		g_thread_join(session->renewer);
	close_fd(&session->from_near_fd);
}

/* Retries through an outage, until the sandbox would have expired anyway. */
static void delete_sandbox(struct remote_session *session)
{
	struct provider *provider = session->provider;
	int64_t deadline_us = deadline_after_ms((int64_t)REMOTE_TTL_S * 1000);
	session->sandbox.cancel_fd = 0;
	struct error error;
	bool is_last = false;
	for (int delay_ms = FIRST_DELETE_DELAY_MS; provider->service->destroy(&session->sandbox, &error) < 0;
	     delay_ms = MIN(delay_ms * 2, MAX_DELETE_DELAY_MS)) {
		if (is_last || error.kind == ERROR_NOT_FOUND || clock_now_us() >= deadline_us)
			return;
		is_last = poll(&(struct pollfd){ provider->closing_fd, POLLIN }, 1, delay_ms) > 0;
	}
}

static void *session_main(void *user)
{
	struct remote_session *session = user;
	struct provider *provider = session->provider;
	if (session->bundle)
		run_far_end(session);
	delete_sandbox(session);
	g_atomic_rc_box_release_full(session, remote_session_clear);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&provider->lock);
	if (--provider->session_count == 0)
		g_cond_broadcast(&provider->sessions_ended);
	return NULL;
}

static int start_session_thread(struct remote_session *session, struct error *error)
{
	session->sandbox.cancel_fd = session->abort_fd;
	g_atomic_rc_box_acquire(session);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&session->provider->lock);

	/* The new thread blocks every signal, so that each goes to a thread that waits for it. */
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	session->is_started = thread_start_detached("remote", session_main, session, error) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	session->provider->session_count += session->is_started;
	if (session->is_started)
		return 0;
	g_atomic_rc_box_release_full(session, remote_session_clear);
	return -1;
}

struct remote_session *remote_session_new(struct provider *provider, bool open_network, struct error *error)
{
	struct remote_session *session = g_atomic_rc_box_new(struct remote_session);
	*session = (struct remote_session){
		.provider = provider,
		.sandbox = { &provider->account, provider->timeout_ms, provider->closing_fd },
		.abort_fd = eventfd(0, EFD_CLOEXEC),
	};
	g_autofree char *unique = g_uuid_string_random();
	session->sandbox.name = g_strconcat("sandlot-", unique, NULL);
	session->sandbox.requested_us = clock_now_us();
	g_mutex_init(&session->lock);
	if (session->abort_fd < 0)
		error_set_errno(error, "make an event");
	else if (provider->service->create(&session->sandbox, open_network, error) == 0)
		return session;
	remote_session_free(session);
	return NULL;
}

/*
 * The script that is uploaded: unpack.py, then a call of its main() with the text of every driver. A JSON
 * object of strings is also a Python literal.
 */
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

int remote_session_start(struct remote_session *session, const json_t *settings, int to_near_fd,
			 int from_near_fd, struct error *error)
{
	json_auto_t *all = json_deep_copy(settings);
	json_object_update(all, session->sandbox.far_settings);
	session->bundle = make_bundle(all);
	session->to_near_fd = to_near_fd;
	session->from_near_fd = from_near_fd;
	if (start_session_thread(session, error) == 0)
		return 0;
	g_string_free(g_steal_pointer(&session->bundle), TRUE);
	close_fd(&session->to_near_fd);
	close_fd(&session->from_near_fd);
	error->kind = ERROR_INVALID; /* no fault of the service's */
	return -1;
}

void remote_session_free(struct remote_session *session)
{
	remote_session_abort(session);
	struct error ignored;
	/* If no thread can be started to retry, one try must do. The sandbox expires by itself anyway. */
	if (!session->is_started && (session->sandbox.id || session->sandbox.may_have_orphans) &&
	    start_session_thread(session, &ignored) < 0) {
		session->sandbox.cancel_fd = 0;
		session->provider->service->destroy(&session->sandbox, &ignored);
	}
	g_atomic_rc_box_release_full(session, remote_session_clear);
}

bool provider_await_sessions(struct provider *provider)
{
	int64_t end_us = g_get_monotonic_time() + (int64_t)CLOSING_TIMEOUT_S * G_USEC_PER_SEC;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&provider->lock);
	while (provider->session_count > 0 &&
	       g_cond_wait_until(&provider->sessions_ended, &provider->lock, end_us))
		continue;
	return provider->session_count == 0;
}
