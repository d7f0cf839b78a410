#include "engine/interpreter/cell_follow.h"

#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/interpreter/cell_encoding.h"

enum {
	KILL_GRACE_MS = 5000,
	LAST_READS = 64,
	MAX_LOSS_CHARACTERS = 300,
	MAX_LOSSES_BYTES = 2000,
};

static int64_t count_in(const json_t *event, const char *name)
{
	return CLAMP(json_integer_value(json_object_get(event, name)), 0, INT64_MAX / 1000);
}

static void apply_done_event(struct cell *cell, const json_t *event)
{
	struct run_result *result = cell->run->result;
	cell->done = true;
	result->exit_code = (int)(json_integer_value(json_object_get(event, "exit_code")) & 0xff);
	result->outcome = result->exit_code ? OUTCOME_ERROR : OUTCOME_OK;
	result->cpu_us = (uint64_t)count_in(event, "cpu_ms") * 1000;
	result->peak_memory_bytes = (uint64_t)count_in(event, "peak_memory_bytes");
	result->faulted_bytes = (uint64_t)count_in(event, "page_faults") * (uint64_t)getpagesize();

	const char *cwd = json_string_value(json_object_get(event, "cwd"));
	if (cwd && cwd[0] == '/') {
		g_free(result->cwd);
		result->cwd = g_strndup(cwd, PATH_MAX);
	}
}

static void add_standby_losses(struct cell *cell, const json_t *losses)
{
	g_autoptr(GString) text = g_string_new(cell->standby_losses);
	for (size_t i = 0; i < json_array_size(losses) && text->len < MAX_LOSSES_BYTES; i++) {
		const char *given = json_string_value(json_array_get(losses, i)) ?: "";
		g_autofree char *loss =
			g_utf8_substring(given, 0, MIN(g_utf8_strlen(given, -1), MAX_LOSS_CHARACTERS));
		for (char *byte = loss; *byte; byte++)
			if (g_ascii_iscntrl(*byte))
				*byte = '?';
		if (strstr(text->str, loss))
			continue;
		g_string_append_printf(text, "%s%s", text->len ? "; " : "", loss);
		if (text->len >= MAX_LOSSES_BYTES && i + 1 < json_array_size(losses))
			g_string_append(text, "; and more");
	}
	g_free(cell->standby_losses);
	cell->standby_losses = text->len ? g_strdup(text->str) : NULL;
}

bool cell_read_events(struct cell *cell)
{
	struct driver *driver = cell->interpreter->driver;
	struct run_result *result = cell->run->result;
	if (!driver_receive(driver))
		return false;
	size_t size;
	for (json_t *event; (event = driver_next_event(driver, &size)); json_decref(event)) {
		const char *type = json_string_value(json_object_get(event, "type"));
		if (g_str_equal(type, "ready")) {
			cell->ready = true;
		} else if (g_str_equal(type, "restored")) {
			cell->standby_pid = (pid_t)MIN(count_in(event, "pid"), INT32_MAX);
			result->restored_cell = count_in(event, "cell");
			add_standby_losses(cell, json_object_get(event, "losses"));
		} else if (!g_str_equal(type, "done")) {
			run_add_event(cell->run, event, size);
		} else if (result->started && count_in(event, "cell") == result->cell) {
			apply_done_event(cell, event);
		}
	}
	return true;
}

static void kill_cell(struct cell *cell, const struct process *process)
{
	if (cell->interpreter->ending)
		process_send_action(process, RUN_ACTION_SIGNAL_GROUP, SIGKILL);
	process_send_action(process, RUN_ACTION_KILL, 0);
	cell->killed = true;
	cell->deadline_us = box_deadline_after_ms(cell->run->view->box, KILL_GRACE_MS);
}

/* The next step in stopping the cell: an interrupt or, once the grace is over, a kill. */
static void advance_stop(struct cell *cell, const struct process *process)
{
	const struct cell_encoding *encoding = cell_encoding_of(cell->interpreter->language);
	if (cell->stop_steps == MAX_STOP_STEPS || !cell->ready || cell->interpreter->ending) {
		kill_cell(cell, process);
		return;
	}
	cell->stop_steps++;
	if (!cell->interrupt_delivered || encoding->repeats_interrupt) {
		cell->interrupt_delivered = driver_has_read_all(cell->interpreter->driver);
		process_send_action(process, RUN_ACTION_SIGNAL, encoding->interrupt_signal);
		process_send_action(process, RUN_ACTION_SIGNAL_CHILDREN, SIGKILL);
	}
	cell->deadline_us = box_deadline_after_ms(cell->run->view->box, STOP_STEP_MS);
}

static void cancel_cell(struct cell *cell)
{
	if (cell->stopped_as)
		return;
	/* A client that was dropped for holding up the timeout looks like one that cancelled. */
	int64_t now_us = box_now_us(cell->run->view->box);
	cell->stopped_as = now_us < cell->deadline_us ? OUTCOME_CANCELLED : OUTCOME_TIMEOUT;
	cell->deadline_us = now_us;
}

int cell_follow(struct cell *cell, const struct process *process, const bool *goal, struct error *error)
{
	enum {
		AT_EXIT,
		AT_DEATH,
		AT_INTERRUPT,
		AT_SOCKET
	};
	struct interpreter *interpreter = cell->interpreter;
	while (!*goal) {
		const struct driver *driver = interpreter->driver;
		int watched[] = { process->channel_fd, cell->run->view->box->control_fd,
				  interpreter->interrupt_fd, driver->socket_ended ? -1 : driver->socket_fd };
		struct run_control control;
		int event = relay_wait(&cell->relay, watched, LENGTH(watched),
				       box_next_check_us(cell->run->view->box, cell->deadline_us), &control);
		if (event == AT_EXIT || event == AT_DEATH) {
			for (int reads = 0; reads < LAST_READS && cell_read_events(cell); reads++)
				continue;
			return *goal;
		}
		if (event == AT_SOCKET)
			cell_read_events(cell);
		else if (event == AT_INTERRUPT)
			eventfd_read(interpreter->interrupt_fd, &(eventfd_t){ 0 });
		if (event == AT_INTERRUPT || (event == RELAY_CONTROL && control.kind != RUN_CONTROL_RESIZE))
			cancel_cell(cell);

		/*
		 * Read the clock, since a steady stream of events would keep relay_wait from reporting the
		 * deadline.
		 */
		if (*goal || box_now_us(cell->run->view->box) < cell->deadline_us)
			continue;
		if (cell->killed) {
			box_ops(cell->run->view->box)->end(cell->run->view->box);
			return fail(error, ERROR_UNAVAILABLE, "the sandbox does not answer");
		}
		if (!cell->stopped_as)
			cell->stopped_as = OUTCOME_TIMEOUT;
		advance_stop(cell, process);
	}
	return 1;
}
