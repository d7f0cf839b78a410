/* Running a command or code in a new process, and replying with both streams as one text. */
#include "sandbox/runs/runs.h"
#include "api/daytona/daytona.h"
#include "base/cleanup.h"

#define AT(member) offsetof(struct run_request, member)

enum {
	WHOLE_OUTPUT_BYTES = 32 << 20
};

static const struct field command_fields[] = {
	{ "command", read_text, AT(command) },
	{ "cwd", read_string, AT(cwd) },
	{ "envs", read_variables, AT(env) },
	{ "timeout", read_seconds, AT(timeout_ms), 0, DAYTONA_MAX_TIMEOUT_S },
	{ NULL },
};

static const struct field code_fields[] = {
	{ "code", read_text, AT(code) },
	{ "language", read_language, AT(language) },
	{ "argv", read_strings, AT(argv) },
	{ "envs", read_variables, AT(env) },
	{ "timeout", read_seconds, AT(timeout_ms), 0, DAYTONA_MAX_TIMEOUT_S },
	{ NULL },
};

struct whole_output {
	struct http_call *call;
	GString *text; /* NULL once it is too long to keep */
};

static void whole_output_clear(struct whole_output *output)
{
	if (output->text)
		g_string_free(g_steal_pointer(&output->text), TRUE);
}

/* Clients parse this output, so it is kept whole up to a larger size than a run's result allows. */
static int collect_output(void *user, enum stream stream G_GNUC_UNUSED, const char *bytes, size_t size)
{
	struct whole_output *output = user;
	size_t total_bytes = output->text ? output->text->len + size : SIZE_MAX;
	/* The reply is made from two more copies. */
	if (total_bytes > WHOLE_OUTPUT_BYTES ||
	    http_reserve(output->call, 3 * total_bytes, &(struct error){ 0 }) < 0)
		whole_output_clear(output);
	else
		g_string_append_len(output->text, bytes, (gssize)size);
	return 0;
}

static json_t *describe_result(const struct run_result *result, const GString *output)
{
	g_autoptr(GString) ends =
		output ? NULL : capture_render(&result->output[STREAM_STDOUT], CAPTURE_CAP_BYTES);
	const GString *text = output ?: ends;
	json_t *reply =
		json_pack("{si so ss so so}", "exitCode", daytona_exit_code(result), "result",
			  text_to_json(text->str, text->len), "outcome", outcome_names[result->outcome],
			  "hint", text_or_null(result->hint), "notice", text_or_null(result->notice));
	if (json_array_size(result->charts) > 0)
		json_object_set_new(reply, "artifacts",
				    json_pack("{so}", "charts", daytona_charts(result->charts)));
	return reply;
}

static int run_and_reply(struct http_call *call, struct run_request *request, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox = daytona_sandbox(call, error);
	if (!sandbox)
		return -1;
	request->merge_output = request->skip_file_list = true;
	cleanup_with(whole_output_clear) struct whole_output output = { call, g_string_new(NULL) };
	struct run_io io = { RUN_IO_INIT, .on_output = collect_output, .user = &output };
	io.hangup_fd = http_hangup_fd(call);
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (sandbox_run(sandbox, request, &io, &result, error) < 0) {
		if (error->kind != ERROR_INVALID || !request->cwd)
			return -1;
		/* To Daytona, a command that cannot start in its folder is a result. */
		return http_reply_json(
			call, 200,
			json_pack("{si so}", "exitCode", -1, "result", text_or_null(error->message)), error);
	}

	if (result.outcome == OUTCOME_TIMEOUT) {
		error_set(error, ERROR_TIMEOUT,
			  "command execution timeout: it was stopped at its limit of %.10g s",
			  (double)request->timeout_ms / 1000);
		return daytona_reply_error(call, 408, "PROCESS_EXECUTION_TIMEOUT", error);
	}
	if (result.outcome == OUTCOME_UNAVAILABLE || result.outcome == OUTCOME_CANCELLED)
		return fail(error, result.outcome == OUTCOME_CANCELLED ? ERROR_CONFLICT : ERROR_UNAVAILABLE,
			    "%s", result.hint ?: "the run was cancelled");
	return http_reply_json(call, 200, describe_result(&result, output.text), error);
}

int daytona_execute(struct http_call *call, struct error *error)
{
	cleanup_request struct run_request request = { .door = DOOR_DAYTONA };
	request.timeout_ms = (int64_t)api_of(call)->daytona_exec_timeout_s * 1000;
	if (daytona_read_body(call, command_fields, &request, error) < 0)
		return -1;
	bool given = request.command && g_bytes_get_size(request.command) > 0;
	return daytona_require(given ? request.command : NULL, "command", error) < 0
		       ? -1
		       : run_and_reply(call, &request, error);
}

int daytona_code_run(struct http_call *call, struct error *error)
{
	cleanup_request struct run_request request = { .door = DOOR_DAYTONA };
	if (daytona_read_body(call, code_fields, &request, error) < 0 ||
	    daytona_require(request.code, "code", error) < 0)
		return -1;
	/* Under Daytona, Node's arguments begin at process.argv[1]. */
	if (request.language && g_str_equal(request.language->command[0], "node"))
		request.env = g_environ_setenv(request.env, "SANDLOT_ARGV", "eval", TRUE);
	return run_and_reply(call, &request, error);
}
