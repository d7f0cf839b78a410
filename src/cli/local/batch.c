/*
 * `sandlot batch`: worker threads each read a request, run it in a new sandbox, and pass the result to the
 * printer.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/common/lines.h"
#include "cli/common/print.h"
#include "cli/common/setup.h"
#include "cli/local/batch_printer.h"
#include "cli/local/commands.h"
#include "util/json_text.h"
#include "util/thread.h"

enum {
	MAX_JOBS = 1024,
	MAX_POOL_SIZE = 16,
	EXIT_BAD_LINES = 1
};

struct batch {
	const struct options *options;
	struct setup setup;
	struct engine *engine;
	uint64_t shard;
	uint64_t shard_count;
	struct batch_printer printer;
	atomic_bool has_bad_lines;

	GMutex input_lock; /* guards the fields below */
	struct line_reader reader;
	uint64_t requests_seen;
	uint64_t next_position;
	bool ended;
	bool read_failed;
	struct error read_error;
};

struct input_line {
	enum line_kind kind;
	GString *text;
	uint64_t line_number;
	uint64_t position; /* of its result in the output */
};

static bool read_next_line(struct batch *batch, struct input_line *line)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&batch->input_lock);
	while (!batch->ended) {
		line->kind = line_read(&batch->reader, line->text, REQUEST_MAX_BYTES, &batch->read_error);
		batch->read_failed = line->kind == LINE_FAILED;
		batch->ended = line->kind <= LINE_NONE;
		if (!batch->ended && batch->requests_seen++ % batch->shard_count == batch->shard) {
			line->line_number = batch->reader.number;
			line->position = batch->next_position++;
			return true;
		}
	}
	return false;
}

/* Sets *@id as soon as it is known, so that even a bad request is answered under its id. */
static int run_line(struct batch *batch, const struct input_line *line, json_t **id,
		    struct run_result *result, struct error *error)
{
	if (line->kind == LINE_TOO_LONG)
		return fail(error, ERROR_TOO_LARGE, "longer than the limit of %d MiB",
			    REQUEST_MAX_BYTES >> 20);
	const GString *text = line->text;
	g_autoptr(json_t) object = json_text_load(text->str, text->len,
						  JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY,
						  JSON_TEXT_MAX_VALUES, error);
	if (!object && error->kind == ERROR_TOO_LARGE)
		*id = json_text_salvage(text->str, text->len, "id");
	if (!object)
		return -1;
	*id = json_incref(json_object_get(object, "id"));
	json_object_del(object, "id");

	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(&batch->setup.spec);
	struct field_set sets[] = { { run_request_fields, &request }, { sandbox_spec_fields, &spec } };
	if (request_from_options(&request, batch->options, error) < 0 ||
	    fields_read(object, sets, LENGTH(sets), error) < 0)
		return -1;
	if (request.stream)
		return fail(error, ERROR_INVALID, "`stream` has no meaning in a batch");
	return engine_run(batch->engine, 0, &spec, &request, &(struct run_io){ RUN_IO_INIT }, result, error);
}

static void run_and_print_line(struct batch *batch, const struct input_line *line)
{
	struct error error;
	g_autoptr(json_t) id = NULL;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (run_line(batch, line, &id, &result, &error) < 0) {
		error_add_context(&error, "line %" PRIu64, line->line_number);
		result.outcome = OUTCOME_ERROR;
		result_set_error(&result, "BadRequest", error.message);
		batch->has_bad_lines = true;
	}
	g_autoptr(json_t) object = json_pack("{sO? sI}", "id", id, "line", (json_int_t)line->line_number);
	json_object_update_new(object, run_result_to_json(&result));
	batch_printer_add(&batch->printer, line->position, result.outcome, json_to_line(object));
}

static void *run_worker(void *user)
{
	struct batch *batch = user;
	for (;;) {
		g_autoptr(GString) text = g_string_new(NULL);
		struct input_line line = { .text = text };
		if (!batch_printer_wait_for_room(&batch->printer) || !read_next_line(batch, &line))
			return NULL;
		run_and_print_line(batch, &line);
	}
}

static sigset_t stopping_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < LENGTH(numbers); i++) {
		struct sigaction current;
		if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
			sigaddset(&signals, numbers[i]);
	}
	return signals;
}

/*
 * Ends the process between two lines of output. If stdout's reader has stalled in the middle of one, a second
 * signal ends the process anyway.
 */
static void *await_interruption(void *printer)
{
	sigset_t signals = stopping_signals();
	int number = SIGTERM;
	sigwait(&signals, &number);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	batch_printer_stop(printer);
	die_by(number);
}

static int read_shard(struct batch *batch, struct error *error)
{
	const char *text = option_value(batch->options, OPTION_SHARD);
	g_auto(GStrv) parts = g_strsplit(text ? text : "0/1", "/", 2);
	if (g_strv_length(parts) == 2 &&
	    g_ascii_string_to_unsigned(parts[1], 10, 1, UINT32_MAX, &batch->shard_count, NULL) &&
	    g_ascii_string_to_unsigned(parts[0], 10, 0, batch->shard_count - 1, &batch->shard, NULL))
		return 0;
	error_set(error, ERROR_INVALID, "expected I/N, with I from 0 to N-1");
	return option_blame(batch->options, OPTION_SHARD, text, error);
}

static int open_job_file(char **operands, struct error *error)
{
	if (!operands[0] || operands[1])
		return fail(error, ERROR_INVALID,
			    "batch needs one FILE, or - for stdin; see `sandlot batch --help`");
	int fd = g_str_equal(operands[0], "-") ? dup(STDIN_FILENO) : open(operands[0], O_RDONLY | O_CLOEXEC);
	return fd < 0 ? fail_errno(error, "read %s", operands[0]) : fd;
}

static void run_all(struct batch *batch, unsigned jobs)
{
	pthread_t listener;
	bool listening = pthread_create(&listener, NULL, await_interruption, &batch->printer) == 0;
	threads_run("job", jobs, run_worker, batch);
	if (listening && pthread_cancel(listener) == 0)
		pthread_join(listener, NULL);
}

static int execute_batch(struct batch *batch, struct error *error)
{
	const struct options *options = batch->options;
	unsigned jobs = MIN(g_get_num_processors(), MAX_JOBS);
	cleanup_request struct run_request defaults = RUN_REQUEST_INIT;
	if (setup_from_options(&batch->setup, options, error) < 0 ||
	    request_from_options(&defaults, options, error) < 0 ||
	    option_count(options, OPTION_JOBS, 1, MAX_JOBS, &jobs, error) < 0 || read_shard(batch, error) < 0)
		return -1;

	/* Before any thread starts, so that only await_interruption receives these signals. */
	sigset_t signals = stopping_signals();
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	batch->setup.config.pool_size = MIN(2 * jobs, MAX_POOL_SIZE);
	batch->setup.config.start_warm = !option_value(options, OPTION_COLD);
	batch->engine = engine_open(&batch->setup.config, error);
	if (!batch->engine)
		return -1;
	batch_printer_init(&batch->printer);
	run_all(batch, jobs);
	engine_close(batch->engine, true);

	if (batch_printer_finish(&batch->printer, error) < 0)
		return -1;
	if (batch->read_failed) {
		*error = batch->read_error;
		return -1;
	}
	if (batch->printer.outcome_counts[OUTCOME_UNAVAILABLE])
		return fail(error, ERROR_UNAVAILABLE,
			    "%" PRIu64 " of the runs could not be carried out; see their hints",
			    batch->printer.outcome_counts[OUTCOME_UNAVAILABLE]);
	return batch->has_bad_lines ? EXIT_BAD_LINES : 0;
}

static int batch_main(const struct options *options, struct error *error)
{
	cleanup_fd int fd = open_job_file(options->operands, error);
	if (fd < 0)
		return -1;
	struct batch batch = { .options = options, .reader.fd = fd };
	g_mutex_init(&batch.input_lock);
	int status = execute_batch(&batch, error);
	setup_clear(&batch.setup);
	return status;
}

const struct command batch_command = {
	"batch",
	FOR_BATCH,
	"Run a file of requests, each in a new sandbox",
	"Usage: sandlot batch [OPTIONS] FILE\n\n"
	"Reads one JSON request a line from FILE (- for stdin), runs each in a new sandbox, and prints one result\n"
	"a line, in input order, with the request's id. Options set the defaults that a request may override.\n\n"
	"  {\"id\": 1, \"code\": \"print(input())\", \"stdin\": \"hello\", \"timeout\": 5}\n"
	"  {\"id\": 2, \"code\": \"console.log(1)\", \"language\": \"javascript\", \"memory_mb\": 256}\n"
	"  {\"id\": 3, \"command\": \"sort a >b\", \"files\": {\"a\": \"2\\n1\\n\"}, \"expect\": [\"b\"]}\n\n"
	"  sandlot batch jobs.jsonl --jobs 4 >results.jsonl\n\n"
	"A bad line gets an error result, and the rest still run. The exit status is 0 whatever the programs did;\n"
	"1 if a line was bad; 125 if Sandlot itself failed.\n",
	batch_main,
};
