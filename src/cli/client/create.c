/* `sandlot create`: makes a sandbox on a server. */
#include <string.h>

#include "base/cleanup.h"
#include "cli/client/commands.h"
#include "cli/client/rest_client.h"
#include "cli/client/table.h"
#include "cli/common/setup.h"

/* Only what was asked for is sent, so that the rest is the server's default and not ours. */
static const struct {
	enum option_id option;
	const char *field;
} settings[] = {
	{ OPTION_IMAGE, "image" },       { OPTION_LANGUAGE, "language" },
	{ OPTION_ENV, "env" },           { OPTION_MEMORY, "memory_mb" },
	{ OPTION_CPUS, "cpus" },         { OPTION_PROCESSES, "processes" },
	{ OPTION_DISK, "disk_mb" },      { OPTION_IDLE_TIMEOUT, "idle_timeout" },
	{ OPTION_LIFETIME, "lifetime" }, { OPTION_NETWORK, "network" },
	{ OPTION_ALLOW, "allow" },       { OPTION_SNAPSHOT, "snapshot" },
	{ OPTION_VOLUME, "volumes" },
};

static int add_labels(json_t *body, const struct options *options, struct error *error)
{
	json_t *labels = json_object();
	json_object_set_new(body, "labels", labels);
	for (const char *const *given = option_values(options, OPTION_LABEL); *given; given++) {
		const char *equals = strchr(*given, '=');
		if (!equals || json_object_setn_new(labels, *given, (size_t)(equals - *given),
						    json_string(equals + 1))) {
			error_set(error, ERROR_INVALID, "expected NAME=VALUE, in UTF-8");
			return option_blame(options, OPTION_LABEL, *given, error);
		}
	}
	return 0;
}

static int create_main(const struct options *options, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	cleanup_setup struct setup setup = { 0 };
	g_autoptr(json_t) body = json_pack("{so}", "name", text_or_null(option_value(options, OPTION_NAME)));
	if (options_expect_operands(options, 0, 0, error) < 0 ||
	    setup_from_options(&setup, options, error) < 0 || add_labels(body, options, error) < 0 ||
	    rest_client_open(&client, options, error) < 0)
		return -1;
	g_autoptr(json_t) spec = sandbox_spec_to_json(&setup.spec);
	for (size_t i = 0; i < LENGTH(settings); i++)
		if (option_value(options, settings[i].option))
			json_object_set(body, settings[i].field, json_object_get(spec, settings[i].field));

	g_autoptr(json_t) sandbox =
		rest_client_call(&client, "POST", "/v1/sandboxes", json_incref(body), error);
	return sandbox ? print_member(options, sandbox, "id", error) : -1;
}

const struct command create_command = {
	.name = "create",
	.scope = FOR_CREATE,
	.help = "Usage: sandlot create [OPTIONS]\n\n"
		"Makes a sandbox on a server and prints its id. It keeps its files until `sandlot rm`. Other commands\n"
		"take the id or the name. A limit that you leave out is the server's default.\n\n"
		"  sandlot create --name work --memory 2G\n"
		"  sandlot cp data.csv work:\n"
		"  sandlot exec --sandbox work -- wc -l data.csv\n\n" SERVER_HELP,
	.run = create_main,
};
