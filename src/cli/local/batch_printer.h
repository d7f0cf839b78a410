/* Printing a batch's results in input order, as they become ready, with progress. Any thread may call. */
#pragma once

#include "engine/model/result.h"

struct ledger {
	GMutex lock;
	GCond advanced;
	GHashTable *waiting; /* finished lines, by turn, behind one that is not */
	size_t waiting_bytes;
	uint64_t next_turn;
	uint64_t tally[OUTCOME_COUNT];
	bool shows_progress;
	int64_t started_us;
	int64_t shown_us;
	bool failed;
	struct error error;
};

void ledger_init(struct ledger *ledger);

/* Ends the progress line. Returns -1 if output failed. */
int ledger_finish(struct ledger *ledger, struct error *error);

/* Blocks while too much is waiting behind a slow run. False once output has failed. */
bool ledger_has_room(struct ledger *ledger);

/* Turns count from 0, and each is given once. Takes @line. */
void ledger_record(struct ledger *ledger, uint64_t turn, enum outcome outcome, GString *line);

/* Returns once no line is half written; after it, none is begun. */
void ledger_freeze(struct ledger *ledger);
