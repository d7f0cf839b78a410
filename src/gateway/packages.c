#include "gateway/packages.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "gateway/name_budget.h"
#include "gateway/package_servers.h"

/*
 * npm gets the root, because it keeps the path of a tarball's URL in lock files. The other prefixes cannot
 * clash with a package, since no npm name begins with "_".
 */
static const struct package_route {
	const char *prefix;
	enum package_tool tool;
	package_server *serve;
} routes[] = {
	{ "/_pip/", PACKAGE_TOOL_PIP, pip_serve },
	{ "/_apt/", PACKAGE_TOOL_APT, apt_serve },
	{ "/", PACKAGE_TOOL_NPM, npm_serve },
};

static struct indexes *find_indexes(enum package_tool tool, struct error *error)
{
	struct indexes *all = indexes_get(tool, error);
	if (!all)
		error_add_context(error, "The sandbox installs from the host's package indexes");
	return all;
}

static int serve_sealed_url(struct gateway_call *call, const char *path, struct error *error)
{
	struct sealed_url_source source = { 0 };
	g_autoptr(GUri) url = sealed_url_open(path, &source);
	if (!url)
		return fail(
			error, ERROR_DENIED,
			"That package link is stale, or was never issued; install by name to get a new one.");
	if (source.had_login && !call->client->has_logins)
		return fail(error, ERROR_DENIED, LOGIN_WITHHELD);
	g_autoptr(indexes) all = find_indexes(source.tool, error);
	g_autofree char *text = url_text(url);
	return all ? fetch_file(call, all, text, error) : -1;
}

static int serve_by_name(struct gateway_call *call, const char *path, struct error *error)
{
	const struct package_route *route = routes;
	while (!g_str_has_prefix(path, route->prefix))
		route++;
	g_autoptr(indexes) all = find_indexes(route->tool, error);
	if (!all)
		return -1;

	int status = route->serve(call, all, path + strlen(route->prefix), error);
	if (call->has_found_name)
		name_budget_record(call->client, path, NAME_SERVED);
	else if (call->may_have_sent_name)
		name_budget_record(call->client, path,
				   status == 0 || error->kind == ERROR_NOT_FOUND ? NAME_MISSING
										 : NAME_FAILED);
	return status;
}

/*
 * The name budget is checked only once the request holds one of the MAX_FETCHES slots, which bounds how far
 * concurrent requests can overspend it.
 */
static int serve_in_fetch_slot(struct gateway_call *call, const char *path, struct error *error)
{
	const struct gateway_client *client = call->client;
	eventfd_t taken;
	do {
		if (!gateway_client_wait(client, client->fetches_fd, POLLIN, NO_DEADLINE))
			return fail(error, ERROR_CANCELLED, "the sandbox has gone");
	} while (eventfd_read(client->fetches_fd, &taken) < 0);
	int status = name_budget_check(client, path, error);
	if (status == 0)
		status = g_str_has_prefix(path, SEALED_URL_PREFIX)
				 ? serve_sealed_url(call, path + strlen(SEALED_URL_PREFIX), error)
				 : serve_by_name(call, path, error);
	eventfd_write(client->fetches_fd, 1);
	return status;
}

static int check_and_serve(struct gateway_call *call, const char *target, struct error *error)
{
	const struct policy *policy = &call->client->policy;
	if (policy->mode == NETWORK_NONE || !policy->package_indexes) {
		call->remedy.kind = REMEDY_ALLOW_PACKAGES;
		return fail(error, ERROR_DENIED, "The sandbox %s, so it cannot install packages.",
			    policy->mode == NETWORK_NONE ? "has no network"
							 : "may reach only its allowed hosts");
	}
	if (!g_str_equal(call->method, "GET") && !g_str_equal(call->method, "HEAD"))
		return fail(
			error, ERROR_DENIED,
			"The sandbox's package indexes are read-only; to publish, name the registry's own URL, "
			"whose host the sandbox must be allowed to reach.");
	g_autofree char *path = g_strndup(target, strcspn(target, "?#"));
	return serve_in_fetch_slot(call, path, error);
}

void packages_serve(struct gateway_call *call)
{
	packages_serve_path(call, call->target);
}

void packages_serve_path(struct gateway_call *call, const char *path)
{
	struct error error;
	if (check_and_serve(call, path, &error) == 0)
		return;
	if (call->met_outage && error.kind == ERROR_UNAVAILABLE)
		gateway_client_report_fault(call->client, error.message);
	if (error.kind == ERROR_CANCELLED)
		gateway_call_abort(call);
	else if (error.kind == ERROR_NOT_FOUND)
		gateway_call_reply(call, 404, "text/plain", "", 0);
	else /* Never a status of 500 or more, on which npm would retry for over a minute. */
		gateway_call_refuse(call, error.kind == ERROR_DENIED ? 403 : 424, "%s", error.message);
}
