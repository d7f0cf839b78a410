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

void ledger_init(struct ledger *ledger)
{
	*ledger = (struct ledger){ .waiting = g_hash_table_new(NULL, NULL),
				   .shows_progress = isatty(STDERR_FILENO),
				   .started_us = clock_now_us() };
	g_mutex_init(&ledger->lock);
	g_cond_init(&ledger->advanced);
}

static void show_progress(struct ledger *ledger, const char *ending)
{
	uint64_t done = 0;
	g_autoptr(GString) outcomes = g_string_new(NULL);
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
		done += ledger->tally[outcome];
		if (ledger->tally[outcome])
			g_string_append_printf(outcomes, ", %" PRIu64 " %s", ledger->tally[outcome],
					       outcome_names[outcome]);
	}
	ledger->shown_us = clock_now_us();
	fprintf(stderr, CLEAR_LINE "%" PRIu64 " done in %.1f s%s%s", done,
		(double)(ledger->shown_us - ledger->started_us) / 1e6, outcomes->str, ending);
}

int ledger_finish(struct ledger *ledger, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
	if (ledger->shows_progress)
		show_progress(ledger, "\n");
	g_clear_pointer(&ledger->waiting, g_hash_table_unref);
	if (ledger->failed)
		*error = ledger->error;
	return ledger->failed ? -1 : 0;
}

bool ledger_has_room(struct ledger *ledger)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
	while (ledger->waiting_bytes > MAX_WAITING_BYTES)
		g_cond_wait(&ledger->advanced, &ledger->lock);
	return !ledger->failed;
}

void ledger_record(struct ledger *ledger, uint64_t turn, enum outcome outcome, GString *line)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
	ledger->tally[outcome]++;
	ledger->waiting_bytes += line->allocated_len;
	g_hash_table_insert(ledger->waiting, GSIZE_TO_POINTER(turn), line);

	bool shares_terminal = ledger->shows_progress && isatty(STDOUT_FILENO);
	if (shares_terminal)
		fputs(CLEAR_LINE, stderr);
	void *next;
	while (g_hash_table_steal_extended(ledger->waiting, GSIZE_TO_POINTER(ledger->next_turn), NULL,
					   &next)) {
		g_autoptr(GString) ready = next;
		ledger->failed = ledger->failed || print_bytes(ready->str, ready->len, &ledger->error) < 0;
		ledger->waiting_bytes -= ready->allocated_len;
		ledger->next_turn++;
	}
	if (shares_terminal ||
	    (ledger->shows_progress && clock_now_us() - ledger->shown_us > PROGRESS_INTERVAL_US))
		show_progress(ledger, "");
	g_cond_broadcast(&ledger->advanced);
}

void ledger_freeze(struct ledger *ledger)
{
	g_mutex_lock(&ledger->lock);
	if (ledger->shows_progress)
		show_progress(ledger, "\n");
}
