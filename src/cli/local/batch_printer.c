#include "cli/local/batch_printer.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/common/print.h"

enum {
	MAX_WAITING_BYTES = 16 << 20,
	PROGRESS_INTERVAL_US = 100000
};

#define CLEAR_LINE "\r\033[K"

void batch_printer_init(struct batch_printer *printer)
{
	*printer = (struct batch_printer){ .waiting = g_hash_table_new(NULL, NULL),
					   .shows_progress = isatty(STDERR_FILENO),
					   .started_us = clock_now_us() };
	g_mutex_init(&printer->lock);
	g_cond_init(&printer->advanced);
}

static void show_progress(struct batch_printer *printer, const char *ending)
{
	uint64_t done = 0;
	g_autoptr(GString) outcomes = g_string_new(NULL);
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
		done += printer->outcome_counts[outcome];
		if (printer->outcome_counts[outcome])
			g_string_append_printf(outcomes, ", %" PRIu64 " %s", printer->outcome_counts[outcome],
					       outcome_names[outcome]);
	}
	printer->shown_us = clock_now_us();
	fprintf(stderr, CLEAR_LINE "%" PRIu64 " done in %.1f s%s%s", done,
		(double)(printer->shown_us - printer->started_us) / 1e6, outcomes->str, ending);
}

int batch_printer_finish(struct batch_printer *printer, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&printer->lock);
	if (printer->shows_progress)
		show_progress(printer, "\n");
	g_clear_pointer(&printer->waiting, g_hash_table_unref);
	if (printer->failed)
		*error = printer->error;
	return printer->failed ? -1 : 0;
}

bool batch_printer_wait_for_room(struct batch_printer *printer)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&printer->lock);
	while (printer->waiting_bytes > MAX_WAITING_BYTES)
		g_cond_wait(&printer->advanced, &printer->lock);
	return !printer->failed;
}

void batch_printer_add(struct batch_printer *printer, uint64_t position, enum outcome outcome, GString *line)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&printer->lock);
	printer->outcome_counts[outcome]++;
	printer->waiting_bytes += line->allocated_len;
	g_hash_table_insert(printer->waiting, GSIZE_TO_POINTER(position), line);

	bool shares_terminal = printer->shows_progress && isatty(STDOUT_FILENO);
	if (shares_terminal)
		fputs(CLEAR_LINE, stderr);
	void *next;
	while (g_hash_table_steal_extended(printer->waiting, GSIZE_TO_POINTER(printer->next_position), NULL,
					   &next)) {
		g_autoptr(GString) ready = next;
		printer->failed = printer->failed || print_bytes(ready->str, ready->len, &printer->error) < 0;
		printer->waiting_bytes -= ready->allocated_len;
		printer->next_position++;
	}
	if (shares_terminal ||
	    (printer->shows_progress && clock_now_us() - printer->shown_us > PROGRESS_INTERVAL_US))
		show_progress(printer, "");
	g_cond_broadcast(&printer->advanced);
}

void batch_printer_stop(struct batch_printer *printer)
{
	g_mutex_lock(&printer->lock);
	if (printer->shows_progress)
		show_progress(printer, "\n");
}
