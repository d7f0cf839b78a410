/*
 * The git routes. The arguments are a JSON body, or the query of a GET. The method and path select a row of
 * `actions`.
 */
#include "sandbox/git/git.h"
#include "api/daytona/daytona.h"
#include "base/cleanup.h"

#define AT(member) offsetof(struct git_request, member)

static const struct field fields[] = {
	{ "path", read_string, AT(path) },
	{ "url", read_string, AT(url) },
	{ "name", read_string, AT(name) },
	{ "author", read_string, AT(name) },
	{ "email", read_string, AT(email) },
	{ "message", read_string, AT(message) },
	{ "branch", read_string, AT(branch) },
	{ "initial_branch", read_string, AT(branch) },
	{ "remote", read_string, AT(remote) },
	{ "commit_id", read_string, AT(revision) },
	{ "target", read_string, AT(revision) },
	{ "source", read_string, AT(revision) },
	{ "mode", read_string, AT(mode) },
	{ "files", read_strings, AT(files) },
	{ "username", read_string, AT(username) },
	{ "password", read_string, AT(password) },
	{ "host", read_string, AT(host) },
	{ "protocol", read_string, AT(protocol) },
	{ "key", read_string, AT(key) },
	{ "value", read_string, AT(value) },
	{ "scope", read_string, AT(scope) },
	{ "depth", read_count, AT(depth), 0, INT32_MAX },
	{ "insecure_skip_tls", read_boolean, AT(skip_tls_check) },
	{ "allow_empty", read_boolean, AT(allow_empty) },
	{ "set_upstream", read_boolean, AT(set_upstream) },
	{ "bare", read_boolean, AT(bare) },
	{ "staged", read_boolean, AT(staged) },
	{ "worktree", read_boolean, AT(worktree) },
	{ "fetch", read_boolean, AT(fetch) },
	{ "overwrite", read_boolean, AT(overwrite) },
	{ NULL },
};

static const struct {
	int status;
	const char *code;
} faults[GIT_FAULT_COUNT] = {
	[GIT_FAULT_OTHER] = { 400, NULL },
	[GIT_FAULT_CREDENTIALS] = { 401, "GIT_AUTH_FAILED" },
	[GIT_FAULT_NO_REPOSITORY] = { 404, "GIT_REPO_NOT_FOUND" },
	[GIT_FAULT_NO_BRANCH] = { 404, "GIT_BRANCH_NOT_FOUND" },
	[GIT_FAULT_BRANCH_EXISTS] = { 409, "GIT_BRANCH_EXISTS" },
	[GIT_FAULT_BEHIND_REMOTE] = { 409, "GIT_PUSH_REJECTED" },
	[GIT_FAULT_LOCAL_CHANGES] = { 409, "GIT_DIRTY_WORKTREE" },
	[GIT_FAULT_CONFLICT] = { 409, "GIT_MERGE_CONFLICT" },
	[GIT_FAULT_REMOTE_REFUSED] = { 422, "GIT_REMOTE_REJECTED" },
	[GIT_FAULT_TRANSPORT] = { 502, "GIT_TRANSPORT_FAILED" },
};

static const char *change_name(const json_t *file, const char *side)
{
	static const char letters[] = ".?MTADRCU";
	static const char *const names[] = { "Unmodified", "Untracked", "Modified",
					     "Modified",   "Added",     "Deleted",
					     "Renamed",    "Copied",    "Updated but unmerged" };
	const char *found = memchr(letters, *json_string_value(json_object_get(file, side)), LENGTH(names));
	return names[found ? found - letters : 0];
}

static json_t *describe_status(json_t *status)
{
	json_t *files = json_array();
	size_t index;
	json_t *file;
	json_array_foreach(json_object_get(status, "files"), index, file)
		json_array_append_new(files,
				      json_pack("{sO ss ss ss}", "name", json_object_get(file, "path"),
						"staging", change_name(file, "index"), "worktree",
						change_name(file, "worktree"), "extra",
						json_string_value(json_object_get(file, "from")) ?: ""));
	const char *branch = json_string_value(json_object_get(status, "branch"));
	json_t *upstream = json_object_get(status, "upstream");
	return json_pack("{ss sb so sO* sb sO* sO*}", "currentBranch", branch ?: "", "detached", !branch,
			 "fileStatus", files, "upstream", upstream, "branchPublished", upstream != NULL,
			 "ahead", json_object_get(status, "ahead"), "behind",
			 json_object_get(status, "behind"));
}

static json_t *describe_history(json_t *history)
{
	return json_incref(json_object_get(history, "commits"));
}

static const struct action {
	const char *method, *path;
	git_operation *perform;
	int status;
	json_t *(*describe)(json_t *answer); /* without one, the reply has no body */
} actions[] = {
	{ "POST", "clone", git_clone, 200 },
	{ "POST", "init", git_init, 201 },
	{ "GET", "status", git_status, 200, describe_status },
	{ "GET", "history", git_history, 200, describe_history },
	{ "POST", "add", git_add, 200 },
	{ "POST", "commit", git_commit, 200, json_incref },
	{ "POST", "checkout", git_checkout, 200 },
	{ "POST", "reset", git_reset, 200 },
	{ "POST", "restore", git_restore, 200 },
	{ "GET", "branches", git_list_branches, 200, json_incref },
	{ "POST", "branches", git_create_branch, 201 },
	{ "DELETE", "branches", git_delete_branch, 204 },
	{ "POST", "push", git_push, 200 },
	{ "POST", "pull", git_pull, 200 },
	{ "GET", "remotes", git_list_remotes, 200, json_incref },
	{ "POST", "remotes", git_add_remote, 201 },
	{ "GET", "config", git_get_config, 200, json_incref },
	{ "POST", "config", git_set_config, 200 },
	{ "POST", "config/user", git_set_user, 200 },
	{ "POST", "credentials", git_store_credentials, 200 },
};

static json_t *read_arguments(struct http_call *call, struct error *error)
{
	if (!g_str_equal(http_method(call), "GET"))
		return http_body_json(call, DAYTONA_SMALL_BODY_BYTES, error);
	json_t *query = json_object();
	for (const struct http_field *field = http_query_fields(call); field->name; field++)
		json_object_set_new(query, field->name, text_or_null(field->value));
	return query;
}

static void release_git(struct git *git)
{
	reservation_release(&git->memory);
}

static int run_action(struct http_call *call, const struct action *action, struct error *error)
{
	cleanup_git_request struct git_request request = { 0 };
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	g_autoptr(json_t) given = read_arguments(call, error);
	if (!given || fields_read(given, &(struct field_set){ fields, &request }, 1, error) < 0 ||
	    daytona_use_sandbox(call, &use, error) < 0)
		return -1;

	g_autoptr(json_t) answer = json_object();
	cleanup_with(release_git) struct git git = { &use, &request, http_hangup_fd(call), answer };
	if (action->perform(&git, error) < 0)
		return git.fault ? daytona_reply_error(call, faults[git.fault].status, faults[git.fault].code,
						       error)
				 : -1;
	return action->describe ? http_reply_json(call, action->status, action->describe(answer), error)
				: http_reply(call, action->status, NULL, NULL, 0);
}

int daytona_git(struct http_call *call, struct error *error)
{
	const char *path = http_param(call, "action") ?: "";
	for (size_t i = 0; i < LENGTH(actions); i++)
		if (g_str_equal(actions[i].method, http_method(call)) && g_str_equal(actions[i].path, path))
			return run_action(call, &actions[i], error);
	return fail(error, ERROR_NOT_FOUND, "there is no git operation %s %.64s", http_method(call), path);
}
