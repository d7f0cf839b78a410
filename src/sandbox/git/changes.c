/* The operations that change a repository. */
#include "sandbox/git/command.h"

#define COMMAND(...) (&(struct git_command){ __VA_ARGS__ })
#define WHEN(condition, word) ((condition) ? (word) : NULL)

static char *const *unless_empty(char **files)
{
	return files && *files ? files : NULL;
}

int git_clone(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	if (git_require(request->url, "a URL", error) < 0 || git_require(request->path, "a path", error) < 0)
		return -1;
	g_autofree char *folder = box_resolve_path(&git->use->view, request->path);
	g_autofree char *depth = g_strdup_printf("--depth=%u", request->depth);
	if (git_run(git,
		    COMMAND({ "clone", "--quiet", WHEN(request->depth, depth),
			      WHEN(request->branch, "--branch"), request->branch, "--", request->url,
			      folder },
			    .anywhere = true),
		    error) < 0)
		return -1;
	return request->revision
		       ? git_run(git, COMMAND({ "checkout", "--quiet", "--detach", request->revision, "--" }),
				 error)
		       : 0;
}

int git_init(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	g_autofree char *folder = box_resolve_path(&git->use->view, request->path);
	return git_run(git,
		       COMMAND({ "init", "--quiet", WHEN(request->bare, "--bare"),
				 WHEN(request->branch, "--initial-branch"), request->branch, folder },
			       .anywhere = true),
		       error);
}

int git_add(struct git *git, struct error *error)
{
	if (git_require(git->request->files, "files", error) < 0)
		return -1;
	return git_run(git, COMMAND({ "add" }, git->request->files), error);
}

int git_commit(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	if (git_require(request->message, "a message", error) < 0 ||
	    git_require(request->name, "an author", error) < 0 ||
	    git_require(request->email, "an email address", error) < 0)
		return -1;
	g_auto(GStrv) env = g_environ_setenv(NULL, "GIT_AUTHOR_NAME", request->name, TRUE);
	env = g_environ_setenv(env, "GIT_COMMITTER_NAME", request->name, TRUE);
	env = g_environ_setenv(env, "GIT_AUTHOR_EMAIL", request->email, TRUE);
	env = g_environ_setenv(env, "GIT_COMMITTER_EMAIL", request->email, TRUE);
	if (git_run(git,
		    COMMAND({ "commit", "--file=-", WHEN(request->allow_empty, "--allow-empty") },
			    .input = request->message, .env = env),
		    error) < 0)
		return -1;
	g_autoptr(GString) hash = git_run_for_output(git, COMMAND({ "rev-parse", "HEAD" }), error);
	if (hash)
		json_object_set_new(git->answer, "hash", text_or_null(g_strstrip(hash->str)));
	return hash ? 0 : -1;
}

int git_checkout(struct git *git, struct error *error)
{
	if (git_require(git->request->branch, "a branch", error) < 0)
		return -1;
	return git_run(git, COMMAND({ "checkout", "--quiet", git->request->branch, "--" }), error);
}

int git_reset(struct git *git, struct error *error)
{
	static const char *const modes[] = { "soft", "mixed", "hard", "merge", "keep", NULL };
	const struct git_request *request = git->request;
	if (request->mode && !g_strv_contains(modes, request->mode))
		return fail(error, ERROR_INVALID, "`mode` must be soft, mixed, hard, merge or keep");
	g_autofree char *mode = g_strconcat("--", request->mode ?: "mixed", NULL);
	return git_run(git,
		       COMMAND({ "reset", "--quiet", WHEN(request->mode, mode), request->revision },
			       unless_empty(request->files) ?: (char *[]){ NULL }),
		       error);
}

int git_restore(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	if (git_require(unless_empty(request->files), "files", error) < 0)
		return -1;
	return git_run(
		git,
		COMMAND({ "restore", WHEN(request->staged, "--staged"), WHEN(request->worktree, "--worktree"),
			  WHEN(request->revision, "--source"), request->revision },
			request->files),
		error);
}

int git_create_branch(struct git *git, struct error *error)
{
	if (git_require(git->request->name, "a name", error) < 0)
		return -1;
	return git_run(git, COMMAND({ "checkout", "--quiet", "-b", git->request->name }), error);
}

int git_delete_branch(struct git *git, struct error *error)
{
	if (git_require(git->request->name, "a name", error) < 0)
		return -1;
	return git_run(git, COMMAND({ "branch", "-D", "--", git->request->name }), error);
}

int git_push(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	return git_run(git,
		       COMMAND({ "push", WHEN(request->set_upstream, "--set-upstream"),
				 request->remote ?: "origin", request->branch ?: "HEAD" }),
		       error);
}

int git_pull(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	const char *remote = request->remote ?: WHEN(request->branch, "origin");
	return git_run(git, COMMAND({ "pull", "--quiet", "--ff-only", remote, request->branch }), error);
}

int git_add_remote(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	if (git_require(request->name, "a name", error) < 0 || git_require(request->url, "a URL", error) < 0)
		return -1;
	bool replaced =
		request->overwrite &&
		git_run(git, COMMAND({ "remote", "set-url", "--", request->name, request->url }), error) == 0;
	git->fault = GIT_FAULT_NONE;
	if (!replaced &&
	    git_run(git, COMMAND({ "remote", "add", "--", request->name, request->url }), error) < 0)
		return -1;
	return request->fetch ? git_run(git, COMMAND({ "fetch", "--quiet", "--", request->name }), error) : 0;
}

static int set_config(struct git *git, const char *key, const char *value, struct error *error)
{
	const char *scope = git_scope(git->request, error);
	if (!scope || git_require(key, "a key", error) < 0 || git_require(value, "a value", error) < 0)
		return -1;
	return git_run(
		git,
		COMMAND({ "config", scope, "--", key, value }, .anywhere = !g_str_equal(scope, "--local")),
		error);
}

int git_set_config(struct git *git, struct error *error)
{
	return set_config(git, git->request->key, git->request->value, error);
}

int git_set_user(struct git *git, struct error *error)
{
	return set_config(git, "user.name", git->request->name, error) < 0
		       ? -1
		       : set_config(git, "user.email", git->request->email, error);
}

int git_store_credentials(struct git *git, struct error *error)
{
	const struct git_request *request = git->request;
	if (git_require(request->username, "a user name", error) < 0 ||
	    git_require(request->password, "a password", error) < 0 ||
	    set_config(git, "credential.helper", "store", error) < 0)
		return -1;
	g_autofree char *entry = g_strdup_printf("protocol=%s\nhost=%s\nusername=%s\npassword=%s\n\n",
						 request->protocol ?: "https", request->host ?: "github.com",
						 request->username, request->password);
	return git_run(git, COMMAND({ "credential", "approve" }, .input = entry, .anywhere = true), error);
}
