/* A background process's handle: making, freeing and describing it. */
#include <string.h>

#include "base/cleanup.h"
#include "sandbox/processes/background_state.h"
#include "util/tokens.h"

enum {
	DESCRIBED_BYTES = 1024 /* of a command or of code */
};

static void background_clear(void *pointer)
{
	struct background *process = pointer;
	background_leave_budgets(process);
	json_decref(process->description);
	json_decref(process->note);
	reservation_release(&process->note_memory);
	close_fd(&process->input_fd);
	close_fd(&process->run_control_fd);
	close_fd(&process->room_fd);
	run_result_clear(&process->result);
	output_log_clear(&process->log);
	g_mutex_clear(&process->input_lock);
	g_mutex_clear(&process->lock);
	g_cond_clear(&process->state_changed);
}

struct background *background_ref(struct background *process)
{
	return g_atomic_rc_box_acquire(process);
}

void background_unref(struct background *process)
{
	if (process)
		g_atomic_rc_box_release_full(process, background_clear);
}

static json_t *excerpt(GBytes *source)
{
	size_t size = 0;
	const char *text = source ? g_bytes_get_data(source, &size) : NULL;
	if (!source)
		return json_null();
	return text_to_json(text, size > DESCRIBED_BYTES ? text_whole_length(text, DESCRIBED_BYTES) : size);
}

static json_t *excerpt_of_argv(char **argv)
{
	char *line = g_strjoinv(" ", argv);
	g_autoptr(GBytes) bytes = g_bytes_new_take(line, strlen(line));
	return excerpt(bytes);
}

struct background *background_new(const struct run_request *request, const struct background_options *options)
{
	struct background *process = g_atomic_rc_box_new0(struct background);
	process->description =
		json_pack("{so so so so so sb so}", "name", text_or_null(options->name), "command",
			  request->program ? excerpt_of_argv(request->argv)
					   : excerpt(request->command ?: request->task),
			  "code", excerpt(request->code), "context", text_or_null(request->context), "shell",
			  text_or_null(request->shell), "terminal", options->on_terminal, "created_at",
			  time_to_json(g_get_real_time()));
	process->note = json_incref(options->note);
	process->in_interpreter = request->context || request->shell;
	process->on_terminal = options->on_terminal;
	process->attached = options->attached;
	process->echo_input = options->echo_input;
	process->input_fd = -1;
	process->run_control_fd = -1;
	process->room_fd = -1;
	g_mutex_init(&process->input_lock);
	g_mutex_init(&process->lock);
	g_cond_init(&process->state_changed);
	return process;
}

const char *background_id(const struct background *process)
{
	return process->id;
}

const json_t *background_note(const struct background *process)
{
	return process->note;
}

pid_t background_pid(struct background *process)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	return process->pid;
}

const struct run_result *background_result(struct background *process)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	return process->ended ? &process->result : NULL;
}

json_t *background_result_to_json(struct background *process)
{
	cleanup_result_copy struct run_result copy = { 0 };
	background_copy_result(process, &copy);
	return run_result_to_json(&copy);
}

static json_t *status_to_json(struct background *process)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	const struct run_result *result = process->ended ? &process->result : NULL;
	const char *running = process->started ? "running" : "queued";
	json_t *object = json_pack("{ss ss so}", "id", process->id, "state", result ? "ended" : running,
				   "pid", process->pid ? json_integer(process->pid) : json_null());
	json_object_update(object, process->description);
	json_object_update_new(
		object,
		json_pack("{so ss? so sI sI}", "ended_at", time_to_json(process->ended_us), "outcome",
			  result ? outcome_names[result->outcome] : NULL, "exit_code",
			  result && result->exit_code >= 0 ? json_integer(result->exit_code) : json_null(),
			  "first_offset", (json_int_t)process->log.start_offset, "next_offset",
			  (json_int_t)process->log.end_offset));
	return object;
}

json_t *background_to_json(struct background *process, bool with_result)
{
	json_t *object = status_to_json(process);
	bool ended = json_is_string(json_object_get(object, "outcome"));
	if (with_result)
		json_object_set_new(object, "result",
				    ended ? background_result_to_json(process) : json_null());
	return object;
}
