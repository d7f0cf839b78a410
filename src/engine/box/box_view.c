#include "engine/box/box_view.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/image.h"
#include "base/cleanup.h"
#include "base/layout.h"
#include "images/programs.h"

#define USER_PREFIX SANDBOX_HOME "/.local"
#define OWN_HOSTS "localhost,.localhost,127.0.0.1,::1,0.0.0.0," SANDBOX_HOSTNAME

char **base_environment(const struct run_settings *run_settings, const struct limits *limits)
{
	const char *head = run_settings->path_head;
	g_autofree char *path = g_strconcat(
		"PATH=", head ? head : "", head ? ":" : "",
		USER_PREFIX
		"/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:" SANDBOX_RUNTIME "/bin",
		NULL);
	/* Numeric libraries would otherwise start a thread for each of the host's cores. */
	g_autofree char *threads = g_strdup_printf("OMP_NUM_THREADS=%u", limits_cores(limits));
	return g_strdupv((char *[]){
		path,
		"HOME=" SANDBOX_HOME,
		"USER=" SANDBOX_USER,
		"LOGNAME=" SANDBOX_USER,
		"SHELL=/bin/bash", /* set, so that bash need not read the user database */
		"LANG=C.UTF-8",
		"PYTHONUNBUFFERED=1", /* or what was printed before a kill would be lost */
		"NPM_CONFIG_PREFIX=" USER_PREFIX,
		"NODE_PATH=" USER_PREFIX "/lib/node_modules",
		"NPM_CONFIG_GLOBALCONFIG=/etc/npmrc",
		/* Set under every network policy, because the policy can change while a process lives. */
		"http_proxy=" SANDBOX_PROXY_URL,
		"https_proxy=" SANDBOX_PROXY_URL,
		"no_proxy=" OWN_HOSTS,
		"HTTP_PROXY=" SANDBOX_PROXY_URL,
		"HTTPS_PROXY=" SANDBOX_PROXY_URL,
		"NO_PROXY=" OWN_HOSTS,
		threads,
		NULL,
	});
}

static char **apply_overrides(char **environment, char **variables)
{
	for (; variables && *variables; variables++) {
		size_t name_length = strcspn(*variables, "=");
		g_autofree char *name = g_strndup(*variables, name_length);
		environment = g_environ_setenv(environment, name, *variables + name_length + 1, TRUE);
	}
	return environment;
}

const char *box_python(const struct box_view *view)
{
	const struct image *image = view->box->image;
	return image ? image->python ?: "python3" : view->run_settings->python;
}

bool box_has_program(const struct box_view *view, const char *name)
{
	bool is_python = g_str_equal(name, WORD_PYTHON);
	if (view->box->image)
		return image_box_has_program(view->box, is_python ? "python3" : name);
	return is_python ? view->run_settings->python != NULL
			 : box_ops(view->box)->has_program(view->box->backend, name);
}

const char *box_user(const struct box_view *view)
{
	return view->box->image ? g_environ_getenv(view->box->image->env, "USER") : SANDBOX_USER;
}

uint32_t box_uid(const struct box_view *view)
{
	return view->box->image ? view->box->image->key.uid : SANDBOX_UID;
}

char **box_environment(const struct box_view *view, char **overrides)
{
	g_auto(GStrv) base = base_environment(view->run_settings, &view->spec->limits);
	char **environment =
		view->box->image ? image_environment(view->box->image, base) : g_steal_pointer(&base);
	return apply_overrides(apply_overrides(environment, view->spec->env), overrides);
}

/* What follows @name, if that is the first component of @path; else NULL. */
static const char *after_component(const char *path, const char *name)
{
	size_t length = strlen(name);
	return strncmp(path, name, length) == 0 && (!path[length] || path[length] == '/') ? path + length
											  : NULL;
}

static bool has_inner_workspace(const struct box_view *view)
{
	struct stat status;
	cleanup_fd int workspace_fd = box_ops(view->box)->open_workspace(view->box);
	return fstatat(workspace_fd, "workspace", &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       !S_ISREG(status.st_mode);
}

char *box_resolve_path(const struct box_view *view, const char *path)
{
	const char *workdir = sandbox_spec_workdir(view->spec);
	if (!path)
		return g_strdup(workdir);
	if (path[0] == '/')
		return g_strdup(path);
	if (after_component(path, "~"))
		return g_build_filename(view->box->image ? view->box->image->home : SANDBOX_HOME, path + 1,
					NULL);

	while (after_component(path, "."))
		path += 1 + strspn(path + 1, "/");
	const char *rest =
		g_str_equal(workdir, SANDBOX_WORKSPACE) ? after_component(path, "workspace") : NULL;
	return g_build_filename(workdir, rest && !has_inner_workspace(view) ? rest : path, NULL);
}

int box_open_outputs(const struct box_view *view, const char **workdir)
{
	struct box *box = view->box;
	const char *path = box->image ? box->image->workdir : NULL;
	*workdir = NULL;
	if (path && g_str_equal(path, sandbox_spec_workdir(view->spec)) && box_ops(box)->open_root) {
		/* This fails for a path in the workspace, in a host folder or in a volume. */
		cleanup_fd int root_fd = box_ops(box)->open_root(box);
		int fd = open_in_root_mount(root_fd, path, O_PATH | O_DIRECTORY);
		if (fd >= 0) {
			*workdir = path;
			return fd;
		}
	}
	return box_ops(box)->open_workspace(box);
}
