#include "api/mcp/describe.h"

#include "engine/supply/engine.h"
#include "engine/supply/workspace.h"
#include "images/images.h"
#include "sandbox/core/default.h"
#include "sandbox/services/slots.h"

#define INSTRUCTIONS                                                                                                           \
	"These tools share one Linux sandbox, {system}, isolated from the user's computer. "                                   \
	"Every call starts in {workdir}, and relative paths do too. "                                                          \
	"/workspace, the home folder and /tmp are writable. {folders}"                                                         \
	"Files and installed packages outlast restarts; processes and variables do not.\n"                                     \
	"Languages: {languages}. Limits: {limits}. Default timeout: {timeout}. "                                               \
	"For longer work pass `background`.\n"                                                                                 \
	"{network}\n"                                                                                                          \
	"{ports}\n"                                                                                                            \
	"A run's result ends with a Verification line: VERIFIED means exit code 0, no failed stage in the last pipeline, and " \
	"every file in `expect` there. Long output is cut in the middle, and a file with the whole is named."

static json_t *describe_languages(const struct mcp_server *server, const struct sandbox_spec *spec,
				  bool only_cells)
{
	static const char *const cell_languages[] = { "python", "javascript", "typescript", "bash", NULL };
	g_autoptr(GString) text = g_string_new(NULL);
	for (const struct language *language = languages; language < languages + language_count; language++)
		if ((!only_cells || g_strv_contains(cell_languages, language->name)) &&
		    engine_would_run(server->config, spec->image, language))
			g_string_append_printf(text, "%s%s%s", text->len ? ", " : "", language->name,
					       language == spec->language ? " (default)" : "");
	return json_string(text->str);
}

static json_t *describe_system(const struct mcp_server *server, const struct sandbox_spec *spec)
{
	if (!spec->image)
		return json_string("without root");
	cleanup_image struct image *image =
		images_find(server->config->images_home, spec->image, &(struct error){ 0 });
	return json_sprintf("on the image %s, %s", spec->image,
			    image && image->key.uid == 0 ? "as root, so system packages can be installed"
							 : "without root");
}

static json_t *describe_workdir(const struct mcp_server *server, const struct sandbox_spec *given)
{
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(given);
	cleanup_image struct image *image =
		spec.image ? images_find(server->config->images_home, spec.image, &(struct error){ 0 })
			   : NULL;
	image_choose_workdir(server->config->mounts, image, &spec);
	return text_or_null(sandbox_spec_workdir(&spec));
}

static json_t *describe_limits(const struct limits *limits)
{
	return json_sprintf("%.10g MiB of memory, %.10g CPUs, %u processes, %.10g MiB of disk",
			    (double)limits->memory_bytes / (1 << 20), (double)limits->cpu_millis / 1000,
			    limits->processes, (double)limits->disk_bytes / (1 << 20));
}

static json_t *describe_network(const struct sandbox_spec *spec)
{
	static const char *const reach[NETWORK_MODE_COUNT] = {
		[NETWORK_NONE] = "none; nothing can be downloaded or installed",
		[NETWORK_PACKAGES] = "package registries only (`pip install X`, `npm install X`)",
		[NETWORK_ALLOW] = "package registries only (`pip install X`, `npm install X`)",
		[NETWORK_OPEN] =
			"the public internet (`pip install X`, `npm install X`), but no private address",
	};
	if (!spec->allow || !spec->allow[0])
		return json_sprintf("Network: %s.", reach[spec->network]);
	g_autofree char *hosts = g_strjoinv(", ", spec->allow);
	if (spec->network == NETWORK_NONE)
		return json_sprintf("Network: only %s.", hosts);
	return json_sprintf("Network: %s; also %s.", reach[spec->network], hosts);
}

static json_t *describe_ports(const struct mcp_server *server)
{
	if (!mcp_slot_base(server))
		return json_string("A served port gets a URL with a token in it.");
	return json_sprintf("Served ports %d-%d appear on the host's localhost at %u + %d x slot + index.",
			    SLOT_FIRST_PORT, SLOT_FIRST_PORT + SLOT_PORTS - 1, mcp_slot_base(server),
			    SLOT_STRIDE);
}

static json_t *describe_folders(const struct engine_config *config)
{
	g_autoptr(GString) text = g_string_new(NULL);
	for (unsigned i = 0; i < config->mounts->len; i++) {
		const struct host_mount *mount = &g_array_index(config->mounts, struct host_mount, i);
		if (!mount->in_host_root)
			g_string_append_printf(text, "%s is a real %s of the user's, %s. ", mount->target,
					       g_file_test(mount->source, G_FILE_TEST_IS_DIR) ? "folder"
											      : "file",
					       mount->writable ? "so changes there are changes to their files"
							       : "read-only");
	}
	return text_to_json(text->str, text->len);
}

json_t *mcp_facts_of(const struct mcp_server *server, const struct sandbox_spec *spec)
{
	/* clang-format off */
	return json_pack("{so so so so so so so so so}",
		"system", describe_system(server, spec),
		"languages", describe_languages(server, spec, false),
		"cell_languages", describe_languages(server, spec, true),
		"workdir", describe_workdir(server, spec),
		"limits", describe_limits(&spec->limits),
		"network", describe_network(spec),
		"ports", describe_ports(server),
		"timeout", server->timeout_s ? json_sprintf("%u s", server->timeout_s) : json_string("none"),
		"folders", describe_folders(server->config));
	/* clang-format on */
}

json_t *mcp_facts(const struct mcp_server *server, uint64_t tenant)
{
	struct error error;
	cleanup_sandbox struct sandbox *sandbox =
		server->registry ? registry_find_named(server->registry, tenant, DEFAULT_SANDBOX_NAME, &error)
				 : NULL;
	cleanup_spec struct sandbox_spec spec =
		sandbox ? sandbox_status(sandbox).spec : sandbox_spec_copy(server->spec);
	return mcp_facts_of(server, &spec);
}

json_t *mcp_expand_placeholders(const char *text, json_t *facts)
{
	g_autoptr(GString) filled = g_string_new(text);
	const char *name;
	json_t *fact;
	json_object_foreach(facts, name, fact) {
		g_autofree char *placeholder = g_strconcat("{", name, "}", NULL);
		g_string_replace(filled, placeholder, json_string_value(fact), 0);
	}
	return json_string(filled->str);
}

json_t *mcp_instructions(const struct mcp_server *server, uint64_t tenant)
{
	g_autoptr(json_t) facts = mcp_facts(server, tenant);
	return mcp_expand_placeholders(INSTRUCTIONS, facts);
}
