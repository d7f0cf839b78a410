/* How a cell is encoded for a driver: as JSON, or as shell text. docs/drivers.md gives both. */
#pragma once

#include "engine/model/request.h"

/* Borrows all that it points to. */
struct cell_params {
	const struct run_request *request;
	int64_t number;
	pid_t pid;              /* of the interpreter that it is meant for */
	const char *cwd;        /* or NULL */
	const char *stdin_path; /* or NULL */
	json_t *env_changes;    /* to make for good, before the cell; or NULL */
};

struct cell_encoding {
	/* Refuses a request that cannot be encoded. */
	int (*check)(const struct run_request *request, struct error *error);
	GString *(*encode)(const struct cell_params *params);
	int interrupt_signal;
	bool repeats_interrupt; /* code cannot catch the interrupt, so repeating it is harmless */
};

const struct cell_encoding *cell_encoding_of(const struct language *language);
