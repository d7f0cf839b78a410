/* Printing a batch's results in input order, as they become ready, with progress. Any thread may call. */
#pragma once

#include "engine/model/result.h"

struct batch_printer {
	GMutex lock;
	GCond advanced;
	GHashTable *waiting; /* finished lines, by position, held back by an unfinished one */
	size_t waiting_bytes;
	uint64_t next_position;
	uint64_t outcome_counts[OUTCOME_COUNT];
	bool shows_progress;
	int64_t started_us;
	int64_t shown_us;
	bool failed;
	struct error error;
};

void batch_printer_init(struct batch_printer *printer);

/* Ends the progress line. Returns -1 if output failed. */
int batch_printer_finish(struct batch_printer *printer, struct error *error);

/* Blocks while too much is waiting behind a slow run. False once output has failed. */
bool batch_printer_wait_for_room(struct batch_printer *printer);

/*
 * Prints @line, which it takes over, once all before it are printed. Positions count from 0, and each is
 * given once.
 */
void batch_printer_add(struct batch_printer *printer, uint64_t position, enum outcome outcome, GString *line);

/* For an exit by signal. Returns once no line is half written, and keeps the lock so that none is begun. */
void batch_printer_stop(struct batch_printer *printer);
