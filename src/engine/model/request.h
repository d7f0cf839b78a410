/* A request to run something. Every door fills in one of these. */
#pragma once

#include "egress/remedy.h"
#include "engine/model/spec.h"

enum {
	TIMEOUT_DEFAULT = -1
};

/* The most that one request may hold, as a line of a batch or as the body of a call. */
enum {
	REQUEST_MAX_BYTES = 128 << 20
};

struct input_file {
	char *path;
	GBytes *content;
};

/* Owns all that it points to. Pointers are NULL where nothing was given. */
struct run_request {
	/* One of these four: */
	GBytes *code;
	GBytes *command;
	GBytes *task; /* in natural language, for the agent */
	bool program; /* @argv is a whole command line */

	const struct language *language;
	char *script_name; /* what to save @code as */
	char *script_path; /* where @code already is in the sandbox, to run it in place */

	char **argv;
	char **env;
	char *cwd;
	GBytes *input;
	int64_t timeout_ms; /* 0 for none; or TIMEOUT_DEFAULT */
	GPtrArray *files;   /* of struct input_file */
	char **expect;
	char *context;
	char *shell;
	bool merge_output;
	bool background;
	bool stream;
	bool all_files; /* list more changed files, and those within .git and the like */
	bool idempotent;
	bool install_missing;
	bool agent_fallback;
	uint32_t max_steps; /* 0 for the default */
	enum door door;
	bool timeout_counts_wait; /* waiting for a busy context or shell uses up the timeout */
	bool without_driver;      /* run @code with the language's plain_command */
	bool leaves_notices;      /* pending notices wait for the next run: nobody reads this result */
	bool kill_leftovers;      /* no process of the run outlives its main one */
	bool skip_file_list;      /* nobody will read the result's `files` */
};

#define RUN_REQUEST_INIT                                                                                     \
	{                                                                                                    \
		.timeout_ms = TIMEOUT_DEFAULT                                                                \
	}
void run_request_clear(struct run_request *request);
#define cleanup_request __attribute__((cleanup(run_request_clear)))

extern const struct field run_request_fields[];

/* Checks that the fields make sense together. */
int run_request_check(const struct run_request *request, struct error *error);

/* As run_request_check, and also refuses the fields that need a long-lived sandbox. */
int run_request_check_one_shot(const struct run_request *request, struct error *error);

/* The timeout in force: the request's, or the default for its kind. 0 for none. */
int64_t run_request_timeout_ms(const struct run_request *request);

/* How many replies the agent may ask for. */
unsigned run_request_max_steps(const struct run_request *request);
