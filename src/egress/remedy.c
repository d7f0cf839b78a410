#include "egress/remedy.h"

#include <glib.h>

/* {} stands for the subject. A door that has no words of its own takes those of DOOR_UNKNOWN. */
static const char *const wordings[REMEDY_COUNT][DOOR_COUNT] = {
	/* clang-format off */
	[REMEDY_MORE_TIME] = {
		[DOOR_UNKNOWN] = "give the call a longer timeout",
		[DOOR_CLI] = "raise it with --timeout (0 for none)",
		[DOOR_CLI_CLIENT] = "raise it with --timeout (0 for none)",
		[DOOR_REST] = "raise it with the `timeout` field (0 for none)",
		[DOOR_MCP] = "for longer work pass `background: true` and no `timeout`, then follow the job",
	},
	[REMEDY_MORE_MEMORY] = {
		[DOOR_UNKNOWN] = "use less, or ask the server's operator for a higher limit",
		[DOOR_CLI] = "use less, or raise it with --memory",
		[DOOR_CLI_CLIENT] = "use less, or make a larger sandbox with `sandlot create --memory`",
		[DOOR_REST] = "use less, or raise it with the sandbox's `memory_mb` field",
		[DOOR_MCP] = "use less, as by working in pieces, or ask the user to raise the limit",
		[DOOR_DAYTONA] = "use less, or stop the sandbox and `resize` it",
	},
	[REMEDY_MORE_DISK] = {
		[DOOR_UNKNOWN] = "remove files, or ask the server's operator for a higher limit",
		[DOOR_CLI] = "remove files, or raise it with --disk",
		[DOOR_CLI_CLIENT] = "remove files, or make a larger sandbox with `sandlot create --disk`",
		[DOOR_REST] = "remove files, or raise it with the sandbox's `disk_mb` field",
		[DOOR_MCP] = "remove files, or ask the user to raise the limit",
		[DOOR_DAYTONA] = "remove files, or stop the sandbox and `resize` it",
	},
	[REMEDY_MORE_PROCESSES] = {
		[DOOR_UNKNOWN] = "start fewer, or ask the server's operator for a higher limit",
		[DOOR_CLI] = "start fewer, or raise it with --processes",
		[DOOR_CLI_CLIENT] = "start fewer, or make a larger sandbox with `sandlot create --processes`",
		[DOOR_REST] = "start fewer, or raise it with the sandbox's `processes` field",
		[DOOR_MCP] = "start fewer, or ask the user to raise the limit",
	},
	[REMEDY_ALLOW_HOST] = {
		[DOOR_UNKNOWN] = "ask the server's operator to allow {}",
		[DOOR_CLI] = "pass --allow {} to reach it through the proxy in $https_proxy, or --network open",
		[DOOR_CLI_CLIENT] = "make a sandbox with `sandlot create --allow {}`, or with --network open",
		[DOOR_REST] = "add {} to the sandbox's `allow` field, or set its `network` to `open`",
		[DOOR_MCP] = "no tool can change that, so do without it, or ask the user to allow {}",
		[DOOR_E2B] = "add {} to `allow_out` in the sandbox's `network`",
		[DOOR_DAYTONA] = "add {} to the sandbox's allow list",
	},
	[REMEDY_ALLOW_PRIVATE_HOST] = {
		[DOOR_UNKNOWN] = "ask the server's operator to start it with --allow {}",
		[DOOR_CLI] = "pass --allow {} to open it",
		[DOOR_MCP] = "no tool can change that, so do without it, or ask the user to allow {}",
	},
	[REMEDY_ENABLE_NETWORK] = {
		[DOOR_UNKNOWN] = "make a sandbox whose network settings allow {}",
		[DOOR_CLI] = "pass --network packages with --allow {}, or --network open",
		[DOOR_CLI_CLIENT] = "make a sandbox with `sandlot create --network packages --allow {}`",
		[DOOR_REST] = "set the sandbox's `network` to `packages` and add {} to its `allow`",
		[DOOR_MCP] = "no tool can change that, so do without it, or ask the user to allow {}",
	},
	[REMEDY_OPEN_NETWORK] = {
		[DOOR_UNKNOWN] = "use the proxy in $https_proxy for an allowed host, or ask the server's operator to open the network",
		[DOOR_CLI] = "use the proxy in $https_proxy with --allow {}, or pass --network open",
		[DOOR_CLI_CLIENT] = "use the proxy in $https_proxy for an allowed host, or make a sandbox with `sandlot create --network open`",
		[DOOR_REST] = "use the proxy in $https_proxy for a host in `allow`, or set the sandbox's `network` to `open`",
		[DOOR_MCP] = "use the proxy in $https_proxy for an allowed host, or ask the user to open the network",
		[DOOR_E2B] = "use the proxy in $https_proxy for a host in `allow_out`, or put ALL_TRAFFIC there",
	},
	[REMEDY_ALLOW_PACKAGES] = {
		[DOOR_UNKNOWN] = "use what is installed, or make a sandbox with the default network settings",
		[DOOR_CLI] = "pass --network packages",
		[DOOR_CLI_CLIENT] = "make a sandbox with `sandlot create --network packages`",
		[DOOR_REST] = "set the sandbox's `network` to `packages`, and its `package_indexes` to true",
		[DOOR_MCP] = "use what is installed, or ask the user to allow the package indexes",
	},
	[REMEDY_INSTALL_ON_HOST] = {
		[DOOR_UNKNOWN] = "ask the server's operator to install {} on the host, or in the image in use",
		[DOOR_CLI] = "run `sudo apt install {}` on the host, or add it to the image in use",
		[DOOR_MCP] = "ask the user to install {} on the host, or in the image in use",
	},
	/* clang-format on */
};

char *remedy_append(const char *sentence, const struct remedy *remedy, enum door door)
{
	GString *text = g_string_new(sentence);
	if (remedy->kind == REMEDY_NONE || (unsigned)remedy->kind >= REMEDY_COUNT)
		return g_string_free(text, FALSE);
	g_autofree char *subject = g_strndup(remedy->subject, sizeof(remedy->subject));
	g_autoptr(GString) advice =
		g_string_new(wordings[remedy->kind][door] ?: wordings[remedy->kind][DOOR_UNKNOWN]);
	g_string_replace(advice, "{}", subject, 1);
	g_string_truncate(text, text->len - g_str_has_suffix(sentence, "."));
	g_string_append_printf(text, "; %s.", advice->str);
	return g_string_free(text, FALSE);
}
