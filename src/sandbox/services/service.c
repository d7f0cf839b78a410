#include "sandbox/services/service.h"

#include <poll.h>

#include "backend/process.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sandbox/services/port.h"
#include "util/thread.h"

enum {
	FIRST_PROBE_MS = 2,
	LONGEST_PROBE_MS = 25,
	RELEASE_TIMEOUT_MS = 1000,
	FIRST_PAUSE_MS = 250, /* doubled for each restart in a row */
	MAX_RESTARTS_IN_A_ROW = 5,
	STEADY_US = 10000000, /* a process that serves for this long resets the count of restarts in a row */
	LOG_BYTES = 256 << 10,
};

struct supervisor {
	struct service *service;
	struct sandbox_use use;
};

static void service_clear(void *pointer)
{
	struct service *service = pointer;
	run_request_clear(&service->request);
	background_unref(service->process);
	close_fd(&service->stop_fd);
	g_string_free(service->log, TRUE);
}

void service_unref(void *service)
{
	g_atomic_rc_box_release_full(service, service_clear);
}

void service_retire(struct service *service)
{
	struct service_table *table = service->table;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	service->state = SERVICE_FAILED;
	service->published = false;
	bool slot_needed = false;
	for (unsigned i = 0; i < table->services->len; i++)
		slot_needed |= ((const struct service *)table->services->pdata[i])->published;
	if (!slot_needed)
		slot_close(g_steal_pointer(&table->slot));
	g_cond_broadcast(&table->retired);
}

void service_collect_log(struct service *service)
{
	cleanup_log_page struct log_page page = { 0 };
	struct error ignored;
	if (!service->process ||
	    background_read(service->process, service->log_offset, OUTPUT_LOG_MAX_BYTES, &page, &ignored) < 0)
		return;
	service->log_offset = page.next_offset;
	for (unsigned i = 0; page.chunks && i < page.chunks->len; i++) {
		const struct log_chunk *chunk = page.chunks->pdata[i];
		g_string_append_len(service->log, chunk->bytes->str, (gssize)chunk->bytes->len);
		if (service->log->len > LOG_BYTES)
			g_string_erase(service->log, 0, (gssize)(service->log->len - LOG_BYTES));
	}
}

static GBytes *bytes_ref_or_null(GBytes *bytes)
{
	return bytes ? g_bytes_ref(bytes) : NULL;
}

struct run_request service_next_request(struct service *service)
{
	struct run_request *original = &service->request;
	g_autofree char *port = g_strdup_printf("%u", service->port);
	return (struct run_request){
		.code = bytes_ref_or_null(original->code),
		.command = bytes_ref_or_null(original->command),
		.program = original->program,
		.language = original->language,
		.script_name = g_strdup(original->script_name),
		.script_path = g_strdup(original->script_path),
		.argv = g_strdupv(original->argv),
		.env = g_environ_setenv(g_strdupv(original->env), "PORT", port, TRUE),
		.cwd = g_strdup(original->cwd),
		.input = bytes_ref_or_null(original->input),
		.timeout_ms = original->timeout_ms,
		.files = g_steal_pointer(&original->files),
		.merge_output = original->merge_output,
		.door = original->door,
		.background = true,
		.skip_file_list = true,
		.leaves_notices = true,
		.kill_leftovers = true,
	};
}

static int replace_process(struct service *service, const struct sandbox_use *use, struct error *error)
{
	cleanup_request struct run_request request = service_next_request(service);
	struct background *process =
		background_start(use, &request, &(struct background_options){ .name = service->id }, error);
	if (!process)
		return -1;

	g_mutex_lock(&service->table->lock);
	service_collect_log(service);
	g_autoptr(background_t) previous = service->process;
	service->process = process;
	service->log_offset = 0;
	if (service->stopping)
		background_cancel(process);
	g_mutex_unlock(&service->table->lock);
	if (previous)
		background_remove(use, previous);
	return 0;
}

/* A child that was killed with the main process may take a moment longer to let go of the port. */
static void wait_for_end(struct service *service, struct box *box)
{
	struct error ignored;
	/* The wait fails while the host is out of descriptors. */
	while (background_wait(service->process, BACKGROUND_END, -1, NO_DEADLINE, &ignored) <= 0)
		poll(NULL, 0, LONGEST_PROBE_MS);
	int64_t deadline_us = deadline_after_ms(RELEASE_TIMEOUT_MS);
	while (port_is_listening(box, service->port) && clock_now_us() < deadline_us)
		poll(NULL, 0, FIRST_PROBE_MS);
}

static int fail_ended(const struct service *service, struct error *error)
{
	const struct run_result *result = background_result(service->process);
	g_autofree char *how = result->exit_code >= 0
				       ? g_strdup_printf("exited with code %d", result->exit_code)
				       : g_strdup_printf("ended (%s)", outcome_names[result->outcome]);
	return fail(error, result->outcome == OUTCOME_UNAVAILABLE ? ERROR_UNAVAILABLE : ERROR_INVALID,
		    "the service %s before it listened on port %u%s%.200s", how, service->port,
		    result->hint ? ". " : "", result->hint ?: "");
}

static int wait_for_port(struct service *service, struct box *box, int cancel_fd, struct error *error)
{
	int64_t deadline_us = box_deadline_after_ms(box, service->start_timeout_ms);
	for (int pause_ms = FIRST_PROBE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PROBE_MS)) {
		int ended = background_wait(service->process, BACKGROUND_END, cancel_fd,
					    deadline_after_ms(pause_ms), error);
		if (ended != 0)
			return ended < 0 ? -1 : fail_ended(service, error);
		if (port_is_listening(box, service->port))
			return 0;
		if (box_now_us(box) >= deadline_us)
			return fail(
				error, ERROR_INVALID,
				"the service did not listen on port %u (its $PORT) within %g s, and was stopped",
				service->port, (double)service->start_timeout_ms / 1000);
	}
}

/* Appends as much of the end of the log as fits in the error's message. */
static void add_log_to_error(struct service *service, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	service_collect_log(service);
	g_autofree char *text = g_strchomp(g_utf8_make_valid(service->log->str, (gssize)service->log->len));
	g_strlcat(error->message, *text ? "\nOutput:\n" : "\nIt wrote nothing.", sizeof(error->message));
	size_t room = sizeof(error->message) - 1 - strlen(error->message), length = strlen(text);
	g_strlcat(error->message,
		  length > room ? g_utf8_find_next_char(text + length - room - 1, NULL) : text,
		  sizeof(error->message));
}

int service_launch(struct service *service, const struct sandbox_use *use, int cancel_fd, struct error *error)
{
	if (port_is_listening(use->view.box, service->port))
		return fail(error, ERROR_CONFLICT,
			    "port %u is already taken by another process in the sandbox", service->port);
	if (replace_process(service, use, error) < 0)
		return -1;
	if (wait_for_port(service, use->view.box, cancel_fd, error) < 0) {
		background_cancel(service->process);
		wait_for_end(service, use->view.box);
		add_log_to_error(service, error);
		return -1;
	}
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	service->state = SERVICE_RUNNING;
	return 0;
}

/* Returns false, at once, if the service was ended on purpose or its box has gone. */
static bool pause_before_restart(struct service *service, struct box *box, unsigned in_a_row)
{
	enum outcome outcome = background_result(service->process)->outcome;
	if (in_a_row >= MAX_RESTARTS_IN_A_ROW || outcome == OUTCOME_TIMEOUT)
		return false;
	g_mutex_lock(&service->table->lock);
	service->state = SERVICE_RESTARTING;
	g_mutex_unlock(&service->table->lock);

	struct pollfd watch[] = { { service->stop_fd, POLLIN }, { box->control_fd, POLLRDHUP } };
	if (TEMP_FAILURE_RETRY(poll(watch, LENGTH(watch), FIRST_PAUSE_MS << in_a_row)) != 0)
		return false;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	service->restarts++;
	return true;
}

static void *supervise(void *argument)
{
	g_autofree struct supervisor *supervisor = argument;
	struct service *service = supervisor->service;
	struct error ignored;
	for (unsigned in_a_row = 0;; in_a_row++) {
		int64_t answered_us = clock_now_us();
		wait_for_end(service, supervisor->use.view.box);
		if (clock_now_us() - answered_us >= STEADY_US)
			in_a_row = 0;
		if (!pause_before_restart(service, supervisor->use.view.box, in_a_row))
			break;
		service_launch(service, &supervisor->use, -1, &ignored);
	}
	service->ended_with_box = box_is_dead(supervisor->use.view.box);
	service_retire(service);
	service_unref(service);
	sandbox_use_end(&supervisor->use);
	return NULL;
}

int service_supervise(struct service *service, const struct sandbox_use *use, struct error *error)
{
	struct supervisor *supervisor = g_new(struct supervisor, 1);
	*supervisor = (struct supervisor){ g_atomic_rc_box_acquire(service), sandbox_use_copy(use) };
	if (thread_start_detached("service", supervise, supervisor, error) == 0)
		return 0;
	sandbox_use_end(&supervisor->use);
	service_unref(service);
	g_free(supervisor);
	return fail_context(error, "start the service");
}
