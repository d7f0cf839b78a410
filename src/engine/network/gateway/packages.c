#include "engine/network/gateway/packages.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "engine/network/gateway/links.h"

/* No npm package begins with "_". npm has the root, as it keeps the path of a URL in a lock file. */
static const struct shelf {
	const char *folder;
	enum tool tool;
	package_server *serve;
} shelves[] = {
	{ "/_pip/", TOOL_PIP, pip_serve },
	{ "/_apt/", TOOL_APT, apt_serve },
	{ "/", TOOL_NPM, npm_serve },
};

static struct indexes *find_indexes(enum tool tool, struct error *error)
{
	struct indexes *all = indexes_of(tool, error);
	if (!all)
		error_add_context(error, "The sandbox installs from the host's package indexes");
	return all;
}

static int serve_link(struct caller *caller, const char *path, struct error *error)
{
	enum tool tool = TOOL_PIP;
	g_autoptr(GUri) url = link_open(path, &tool);
	if (!url)
		return fail(
			error, ERROR_DENIED,
			"That package link is stale, or was never issued; install by name to get a new one.");
	g_autoptr(indexes) all = find_indexes(tool, error);
	g_autofree char *text = url_text(url);
	return all ? fetch_file(caller, all, text, error) : -1;
}

static int serve_shelf(struct caller *caller, const char *path, struct error *error)
{
	const struct shelf *shelf = shelves;
	while (!g_str_has_prefix(path, shelf->folder))
		shelf++;
	g_autoptr(indexes) all = find_indexes(shelf->tool, error);
	if (!all)
		return -1;

	const struct lodger *lodger = caller->lodger;
	eventfd_t taken;
	while (eventfd_read(lodger->pages_fd, &taken) < 0)
		if (!lodger_wait(lodger, lodger->pages_fd, POLLIN, NO_DEADLINE))
			return fail(error, ERROR_CANCELLED, "the sandbox has gone");
	int status = shelf->serve(caller, all, path + strlen(shelf->folder), error);
	eventfd_write(lodger->pages_fd, 1);
	return status;
}

static int serve(struct caller *caller, const char *target, struct error *error)
{
	if (caller->lodger->policy.mode == NETWORK_NONE)
		return fail(
			error, ERROR_DENIED,
			"The sandbox has no network, so it cannot install packages; pass --network packages "
			"(the `network` field).");
	if (!caller->lodger->policy.package_indexes)
		return fail(
			error, ERROR_DENIED,
			"The sandbox may reach only its allowed hosts, so it cannot install packages (the "
			"`package_indexes` field).");
	if (!g_str_equal(caller->method, "GET") && !g_str_equal(caller->method, "HEAD"))
		return fail(
			error, ERROR_DENIED,
			"The sandbox's package indexes are read-only; to publish, name the registry's own URL "
			"and pass --allow with its host (the `allow` field).");
	g_autofree char *path = g_strndup(target, strcspn(target, "?#"));
	return g_str_has_prefix(path, LINK_FOLDER) ? serve_link(caller, path + strlen(LINK_FOLDER), error)
						   : serve_shelf(caller, path, error);
}

void packages_serve(struct caller *caller)
{
	packages_serve_path(caller, caller->target);
}

void packages_serve_path(struct caller *caller, const char *path)
{
	struct error error;
	if (serve(caller, path, &error) == 0)
		return;
	if (error.kind == ERROR_CANCELLED)
		caller_break_off(caller);
	else if (error.kind == ERROR_NOT_FOUND)
		caller_reply(caller, 404, "text/plain", "", 0);
	else /* Not a status of 500 or more, on which npm would go on trying for over a minute. */
		caller_refuse(caller, error.kind == ERROR_DENIED ? 403 : 424, "%s", error.message);
}
