/* What came of a run. docs/results.md describes each field. */
#pragma once

#include "base/error.h"
#include "base/reservation.h"
#include "engine/model/capture.h"
#include "util/text.h"

enum outcome {
	OUTCOME_OK,
	OUTCOME_ERROR,
	OUTCOME_TIMEOUT,
	OUTCOME_MEMORY,
	OUTCOME_SIGNAL,
	OUTCOME_MISSING_OUTPUT,
	OUTCOME_CANCELLED,
	OUTCOME_UNAVAILABLE,
	OUTCOME_COUNT,
};

extern const char *const outcome_names[OUTCOME_COUNT];

enum limit {
	LIMIT_NONE,
	LIMIT_TIME,
	LIMIT_MEMORY,
	LIMIT_DISK,
	LIMIT_PROCESSES
};
enum cause {
	CAUSE_NONE,
	CAUSE_CODE,
	CAUSE_MISSING_MODULE,
	CAUSE_PERMISSION_OR_PATH,
	CAUSE_LIMIT,
	CAUSE_INFRASTRUCTURE,
	CAUSE_UNKNOWN
};
/* What became of the variables of a context or shell. STATE_NONE for any other run. */
enum state {
	STATE_NONE,
	STATE_KEPT,
	STATE_RESTORED,
	STATE_LOST
};
enum stream {
	STREAM_STDOUT,
	STREAM_STDERR
};

/* Owns all that it points to. A NULL pointer stands for null, or for an empty list. */
struct run_result {
	enum outcome outcome;
	enum limit limit;
	enum cause cause; /* if a counter or a driver gave one; cause_name decides the rest */
	enum state state;
	int exit_code;   /* -1 for none */
	int signal;      /* 0 for none */
	bool started;    /* the code may have begun */
	bool had_no_box; /* no back end could make one */
	bool did_not_compile;
	int64_t cell;          /* its number in a context or shell; 0 for none */
	int64_t restored_cell; /* for STATE_RESTORED */

	struct capture output[2];
	json_t *error;
	json_t *value;
	json_t *value_data;
	json_t *displays;
	json_t *charts;
	size_t event_bytes;     /* the size as text of the value, displays and charts */
	size_t event_footprint; /* their size in memory */
	struct reservation event_memory;

	json_t *missing_import; /* `{installer, module}`, as the driver reported it */
	json_t *pipeline;       /* the exit codes of the last pipeline, as the shell reported them */
	json_t *failed_stages;

	char *cwd;
	json_t *files;
	char *files_dir; /* where their paths start, if not in the workspace */
	bool files_truncated;
	json_t *missing;

	int64_t duration_us;
	uint64_t cpu_us;
	uint64_t peak_memory_bytes;
	uint64_t faulted_bytes; /* its minor page faults, at a page each; 0 where they were not counted */
	char *hint;
	char *notice; /* what the sandbox lost since the caller's last run */
	const char *backend;
	json_t *attempts;
	json_t *agent; /* `{summary, steps}`, if the agent ran */
};

#define RUN_RESULT_INIT                                                                                      \
	{                                                                                                    \
		.exit_code = -1                                                                              \
	}
void run_result_clear(struct run_result *result);
#define cleanup_result __attribute__((cleanup(run_result_clear)))

/* The result as JSON, with at most @cap_bytes of each stream. */
json_t *run_result_to_json_within(const struct run_result *result, size_t cap_bytes);

static inline json_t *run_result_to_json(const struct run_result *result)
{
	return run_result_to_json_within(result, CAPTURE_CAP_BYTES);
}

/*
 * Reads back from a result's JSON how the run ended (outcome, limit, status, hint and notice), and the
 * charts.
 */
void run_result_read_outcome(struct run_result *result, const json_t *object);

/* Sets the outcome, exit code and signal from a wait status. */
void result_set_status(struct run_result *result, int wait_status);

/* Records that Sandlot failed, not the code. The error's message becomes the hint. */
void result_set_unavailable(struct run_result *result, const struct error *error);

/*
 * If the outcome is OUTCOME_UNAVAILABLE and the code may safely run again, clears all but the attempts and
 * the notice, and returns true.
 */
bool result_prepare_retry(struct run_result *result, bool idempotent);

/*
 * Clears @result for another attempt in the same box. It keeps the attempts, the notice, the back end, the
 * working directory, the context's state and cell numbers, and `started`.
 */
void result_reset(struct run_result *result);

/*
 * Moves @other's outcome and output into @result, which keeps what result_reset keeps. The caller must still
 * clear @other.
 */
void result_adopt(struct run_result *result, struct run_result *other);

/* Adds @sentence, which may be NULL, to a `notice` that does not have it yet. */
void notice_add(char **notice, const char *sentence);

void result_set_error(struct run_result *result, const char *name, const char *value);

/* @detail may be NULL. */
void result_add_attempt(struct run_result *result, const char *method, enum outcome outcome,
			const char *detail);

/*
 * Parses one line from a driver. Returns NULL unless it is an object with a `type`. A line that would take
 * too much memory gives event_too_large().
 */
json_t *event_parse(const char *line, size_t size);

/* Stands for an event that was left out, so that the result says so. */
json_t *event_too_large(void);

/* Frees the charts, displays and value. */
void result_drop_events(struct run_result *result);

/*
 * Applies a driver's event, of @size bytes, to the result. Returns true if the event is one to pass on to the
 * caller: an `error`, or a `chart`, `display` or `value` that fits under the caps.
 */
bool result_add_event(struct run_result *result, json_t *event, size_t size);
