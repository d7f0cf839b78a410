#include "gateway/packages.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "gateway/name_budget.h"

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

int check_name_length(size_t bytes, size_t most_bytes, struct error *error)
{
	if (bytes <= most_bytes)
		return 0;
	return fail(error, ERROR_DENIED, "The package indexes take names of at most %zu characters.",
		    most_bytes);
}

struct link_source link_source_of(const struct caller *caller, const struct indexes *all,
				  const struct index *index)
{
	return (struct link_source){ all->tool, index_has_login(index) && caller->lodger->has_logins };
}

static struct indexes *find_indexes(enum tool tool, struct error *error)
{
	struct indexes *all = indexes_of(tool, error);
	if (!all)
		error_add_context(error, "The sandbox installs from the host's package indexes");
	return all;
}

static int serve_link(struct caller *caller, const char *path, struct error *error)
{
	struct link_source source = { 0 };
	g_autoptr(GUri) url = link_open(path, &source);
	if (!url)
		return fail(
			error, ERROR_DENIED,
			"That package link is stale, or was never issued; install by name to get a new one.");
	if (source.had_login && !caller->lodger->has_logins)
		return fail(error, ERROR_DENIED, LOGIN_WITHHELD);
	g_autoptr(indexes) all = find_indexes(source.tool, error);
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

	int status = shelf->serve(caller, all, path + strlen(shelf->folder), error);
	if (caller->has_found_name)
		name_budget_record(caller->lodger, path, NAME_SERVED);
	else if (caller->may_have_sent_name)
		name_budget_record(caller->lodger, path,
				   status == 0 || error->kind == ERROR_NOT_FOUND ? NAME_MISSING
										 : NAME_FAILED);
	return status;
}

/* The budget is checked only once it is the request's turn, so few requests can be under way past it. */
static int serve_in_turn(struct caller *caller, const char *path, struct error *error)
{
	const struct gateway_client *lodger = caller->lodger;
	eventfd_t taken;
	do {
		if (!gateway_client_wait(lodger, lodger->fetches_fd, POLLIN, NO_DEADLINE))
			return fail(error, ERROR_CANCELLED, "the sandbox has gone");
	} while (eventfd_read(lodger->fetches_fd, &taken) < 0);
	int status = name_budget_check(lodger, path, error);
	if (status == 0)
		status = g_str_has_prefix(path, LINK_FOLDER)
				 ? serve_link(caller, path + strlen(LINK_FOLDER), error)
				 : serve_shelf(caller, path, error);
	eventfd_write(lodger->fetches_fd, 1);
	return status;
}

static int serve(struct caller *caller, const char *target, struct error *error)
{
	const struct policy *policy = &caller->lodger->policy;
	if (policy->mode == NETWORK_NONE || !policy->package_indexes) {
		caller->remedy.kind = REMEDY_ALLOW_PACKAGES;
		return fail(error, ERROR_DENIED, "The sandbox %s, so it cannot install packages.",
			    policy->mode == NETWORK_NONE ? "has no network"
							 : "may reach only its allowed hosts");
	}
	if (!g_str_equal(caller->method, "GET") && !g_str_equal(caller->method, "HEAD"))
		return fail(
			error, ERROR_DENIED,
			"The sandbox's package indexes are read-only; to publish, name the registry's own URL, "
			"whose host the sandbox must be allowed to reach.");
	g_autofree char *path = g_strndup(target, strcspn(target, "?#"));
	return serve_in_turn(caller, path, error);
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
	if (caller->met_outage && error.kind == ERROR_UNAVAILABLE)
		gateway_client_report_fault(caller->lodger, error.message);
	if (error.kind == ERROR_CANCELLED)
		caller_break_off(caller);
	else if (error.kind == ERROR_NOT_FOUND)
		caller_reply(caller, 404, "text/plain", "", 0);
	else /* Not a status of 500 or more, on which npm would go on trying for over a minute. */
		caller_refuse(caller, error.kind == ERROR_DENIED ? 403 : 424, "%s", error.message);
}
