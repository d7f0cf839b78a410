#include "cli/client/actions.h"

int action_dispatch(const struct action *actions, const struct options *options, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	g_autoptr(GString) verbs = g_string_new(NULL);
	for (const struct action *action = actions; action->verb; action++) {
		g_string_append(verbs, action == actions ? "" : action[1].verb ? ", " : " or ");
		g_string_append(verbs, action->verb);
		if (g_strcmp0(options->operands[0], action->verb) != 0)
			continue;
		if (options_expect_operands(options, 1 + action->least, 1 + action->most, error) < 0 ||
		    rest_client_open(&client, options, error) < 0)
			return -1;
		return action->perform(&client, options, error);
	}
	return fail(error, ERROR_INVALID, "%s needs %s; see `sandlot %s --help`", options->command,
		    verbs->str, options->command);
}

int action_print_list(const struct rest_client *client, const struct options *options, const char *path,
		      const struct column *columns, struct error *error)
{
	g_autoptr(json_t) page = rest_client_call(client, "GET", path, NULL, error);
	return page ? print_items(options, json_object_get(page, "items"), columns, error) : -1;
}

int action_delete_each(const struct rest_client *client, const char *path, char *const *names,
		       struct error *error)
{
	for (; *names; names++) {
		g_autofree char *whole = escaped_path(path, *names, "");
		if (discard_reply(rest_client_call(client, "DELETE", whole, NULL, error)) < 0)
			return -1;
	}
	return 0;
}
