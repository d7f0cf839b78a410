#include "cli/client/actions.h"

int remote_act(const struct remote_action *actions, const struct options *options, struct error *error)
{
	cleanup_remote struct remote remote = { 0 };
	g_autoptr(GString) verbs = g_string_new(NULL);
	for (const struct remote_action *action = actions; action->verb; action++) {
		g_string_append(verbs, action == actions ? "" : action[1].verb ? ", " : " or ");
		g_string_append(verbs, action->verb);
		if (g_strcmp0(options->operands[0], action->verb) != 0)
			continue;
		if (options_expect_operands(options, 1 + action->least, 1 + action->most, error) < 0 ||
		    remote_open(&remote, options, error) < 0)
			return -1;
		return action->perform(&remote, options, error);
	}
	return fail(error, ERROR_INVALID, "%s needs %s; see `sandlot %s --help`", options->command,
		    verbs->str, options->command);
}

int remote_print_list(const struct remote *remote, const struct options *options, const char *path,
		      const struct column *columns, struct error *error)
{
	g_autoptr(json_t) page = remote_call(remote, "GET", path, NULL, error);
	return page ? print_items(options, json_object_get(page, "items"), columns, error) : -1;
}

int remote_delete_each(const struct remote *remote, const char *path, char *const *names, struct error *error)
{
	for (; *names; names++) {
		g_autofree char *whole = remote_path(path, *names, "");
		if (remote_done(remote_call(remote, "DELETE", whole, NULL, error)) < 0)
			return -1;
	}
	return 0;
}
