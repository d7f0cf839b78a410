#include "sandbox/git/command.h"

#include "base/cleanup.h"
#include "sandbox/core/sandbox.h"
#include "sandbox/runs/runs.h"

#define PASSWORD_HELPER                                                                                      \
	"credential.helper=!f() { printf 'username=%s\\npassword=%s\\n' \"$SANDLOT_GIT_USER\" \"$SANDLOT_GIT_PASSWORD\"; }; f"

enum {
	MAX_OUTPUT_BYTES = 32 << 20,
	MAX_OUTPUT_FIELDS = 200000, /* each ends with a NUL */
	FIELD_JSON_BYTES = 1536
};

/* Git's failures can be told apart only by their messages. The first row that matches counts. */
static const struct {
	const char *words;
	enum git_fault fault;
} symptoms[] = {
	{ "Authentication failed", GIT_FAULT_CREDENTIALS },
	{ "could not read Username", GIT_FAULT_CREDENTIALS },
	{ "could not read Password", GIT_FAULT_CREDENTIALS },
	{ "fatal: a branch named", GIT_FAULT_BRANCH_EXISTS },
	{ "Remote branch", GIT_FAULT_NO_BRANCH },
	{ "error: branch '", GIT_FAULT_NO_BRANCH },
	{ "invalid reference", GIT_FAULT_NO_BRANCH },
	{ "couldn't find remote ref", GIT_FAULT_NO_BRANCH },
	{ "src refspec", GIT_FAULT_NO_BRANCH },
	{ "a git repository", GIT_FAULT_NO_REPOSITORY },
	{ "cannot change to", GIT_FAULT_NO_REPOSITORY },
	{ "fatal: repository '", GIT_FAULT_NO_REPOSITORY },
	{ "[remote rejected]", GIT_FAULT_REMOTE_REFUSED },
	{ "[rejected]", GIT_FAULT_BEHIND_REMOTE },
	{ "would be overwritten", GIT_FAULT_LOCAL_CHANGES },
	{ "Not possible to fast-forward", GIT_FAULT_CONFLICT },
	{ "unmerged files", GIT_FAULT_CONFLICT },
	{ "unable to access", GIT_FAULT_TRANSPORT },
	{ "Could not read from remote", GIT_FAULT_TRANSPORT },
};

void git_request_clear(struct git_request *request)
{
	char *strings[] = { request->path,     request->url,      request->remote,   request->branch,
			    request->revision, request->name,     request->email,    request->message,
			    request->mode,     request->username, request->password, request->host,
			    request->protocol, request->key,      request->value,    request->scope };
	for (size_t i = 0; i < LENGTH(strings); i++)
		g_free(strings[i]);
	g_strfreev(request->files);
}

int git_require(const void *value, const char *name, struct error *error)
{
	return value ? 0 : fail(error, ERROR_INVALID, "this git operation needs %s", name);
}

const char *git_scope(const struct git_request *request, struct error *error)
{
	static const char *const options[] = { "--global", "--local", "--system" };
	for (size_t i = 0; i < LENGTH(options); i++)
		if (g_str_equal(options[i] + 2, request->scope ?: "global"))
			return options[i];
	error_set(error, ERROR_INVALID, "`scope` must be global, local or system");
	return NULL;
}

static int check_arguments(const struct git_request *request, struct error *error)
{
	const char *words[] = { request->url, request->remote, request->branch, request->revision,
				request->key };
	for (size_t i = 0; i < LENGTH(words); i++)
		if (words[i] && words[i][0] == '-')
			return fail(error, ERROR_INVALID,
				    "\"%.64s\" begins with a hyphen, so git would take it for an option",
				    words[i]);
	const char *lines[] = { request->username, request->password, request->host, request->protocol };
	for (size_t i = 0; i < LENGTH(lines); i++)
		if (lines[i] && strpbrk(lines[i], "\r\n"))
			return fail(error, ERROR_INVALID, "git's credentials cannot hold a line break");
	return 0;
}

static void build_run_request(struct run_request *run, const struct git *git,
			      const struct git_command *command)
{
	const struct git_request *request = git->request;
	g_autofree char *folder = box_resolve_path(&git->use->view, command->anywhere ? NULL : request->path);
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_strv_builder_add_many(line, "git", "-C", folder, NULL);
	run->env = g_environ_setenv(g_strdupv(command->env), "GIT_TERMINAL_PROMPT", "0", TRUE);
	run->env = g_environ_setenv(run->env, "LC_ALL", "C", TRUE);
	if (request->password && !command->input) {
		/* The empty helper drops the sandbox's own helpers, which might store the password. */
		g_strv_builder_add_many(line, "-c", "credential.helper=", "-c", PASSWORD_HELPER, NULL);
		run->env = g_environ_setenv(run->env, "SANDLOT_GIT_USER", request->username ?: "git", TRUE);
		run->env = g_environ_setenv(run->env, "SANDLOT_GIT_PASSWORD", request->password, TRUE);
	}
	if (request->skip_tls_check)
		g_strv_builder_add_many(line, "-c", "http.sslVerify=false", NULL);
	for (size_t i = 0; i < LENGTH(command->words); i++)
		if (command->words[i])
			g_strv_builder_add(line, command->words[i]);
	if (command->paths) {
		g_strv_builder_add(line, "--");
		g_strv_builder_addv(line, (const char **)command->paths);
	}
	run->argv = g_strv_builder_end(line);
	run->input = command->input ? g_bytes_new(command->input, strlen(command->input)) : NULL;
}

struct collector {
	struct git *git;
	GString *output;
	size_t fields;
	bool refused;
	struct error refusal;
};

static int check_size(struct collector *collector, struct error *error)
{
	if (collector->output->len > MAX_OUTPUT_BYTES || collector->fields > MAX_OUTPUT_FIELDS)
		return fail(error, ERROR_TOO_LARGE, "git printed over %d MiB, or over %d entries",
			    MAX_OUTPUT_BYTES >> 20, MAX_OUTPUT_FIELDS);
	return reservation_raise(&collector->git->memory,
				 3 * collector->output->len + collector->fields * FIELD_JSON_BYTES, error);
}

static int collect_output(void *user, enum stream stream, const char *bytes, size_t size)
{
	struct collector *collector = user;
	if (stream != STREAM_STDOUT)
		return 0;
	g_string_append_len(collector->output, bytes, (gssize)size);
	for (size_t i = 0; i < size; i++)
		collector->fields += bytes[i] == '\0';
	collector->refused = check_size(collector, &collector->refusal) < 0;
	return collector->refused ? -1 : 0;
}

static void explain_failure(struct git *git, const struct run_result *result, struct error *error)
{
	const struct capture *errors = &result->output[STREAM_STDERR];
	g_autofree char *message =
		capture_tail(errors->total_bytes ? errors : &result->output[STREAM_STDOUT]);
	git->fault = GIT_FAULT_OTHER;
	for (size_t i = LENGTH(symptoms); i-- > 0;)
		if (strstr(message, symptoms[i].words))
			git->fault = symptoms[i].fault;
	error_set(error, ERROR_INVALID, "git: %.450s%s%s", g_strstrip(message), result->hint ? "\n" : "",
		  result->hint ?: "");
}

GString *git_run_for_output(struct git *git, const struct git_command *command, struct error *error)
{
	if (check_arguments(git->request, error) < 0)
		return NULL;
	cleanup_request struct run_request run = { .program = true,
						   .skip_file_list = true,
						   .leaves_notices = true };
	build_run_request(&run, git, command);
	g_autoptr(GString) output = g_string_new(NULL);
	struct collector collector = { git, output };
	struct run_io io = { RUN_IO_INIT, .on_output = collect_output, .user = &collector };
	io.hangup_fd = git->hangup_fd;
	cleanup_result struct run_result result = RUN_RESULT_INIT;
	if (sandbox_use_run(git->use, &run, &io, &result, error) < 0)
		return NULL;

	if (collector.refused)
		*error = collector.refusal;
	else if (result.outcome == OUTCOME_UNAVAILABLE)
		error_set(error, ERROR_UNAVAILABLE, "%s", result.hint);
	else if (result.outcome == OUTCOME_OK || (command->may_find_nothing && result.exit_code == 1))
		return g_steal_pointer(&output);
	else
		explain_failure(git, &result, error);
	return NULL;
}

int git_run(struct git *git, const struct git_command *command, struct error *error)
{
	g_autoptr(GString) output = git_run_for_output(git, command, error);
	return output ? 0 : -1;
}
